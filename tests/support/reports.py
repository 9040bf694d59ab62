"""Status reports, about the watched payouts that `statements.sent` reports."""

from payouts.base import clock
from tests.support.statements import row


def reasons(*codes, text=""):
    return "".join(f"<StsRsnInf><Rsn><Cd>{code}</Cd></Rsn></StsRsnInf>" for code in codes) + (
        f"<StsRsnInf><AddtlInf>{text}</AddtlInf></StsRsnInf>" if text else ""
    )


def transaction(number, status, *codes, text="", by="EndToEndId", more=""):
    reference = row(number)["reference"] if isinstance(number, int) else number
    said = f"<TxSts>{status}</TxSts>" * bool(status) + reasons(*codes, text=text)
    return f"<TxInfAndSts><Orgnl{by}>{reference}</Orgnl{by}>{said}{more}</TxInfAndSts>"


def pain002(*transactions, group="", batch="", at=None, message="M1", version="03", answers="pain.001.001.03"):
    """`group` and `batch` are the elements of those levels, after their ids."""
    batches = f"<OrgnlPmtInfAndSts><OrgnlPmtInfId>B1</OrgnlPmtInfId>{batch}{''.join(transactions)}</OrgnlPmtInfAndSts>"
    return (
        f"<?xml version='1.0'?><Document xmlns='urn:iso:std:iso:20022:tech:xsd:pain.002.001.{version}'>"
        f"<CstmrPmtStsRpt><GrpHdr><MsgId>R1</MsgId><CreDtTm>{at or clock.now().isoformat()}</CreDtTm></GrpHdr>"
        f"<OrgnlGrpInfAndSts><OrgnlMsgId>{message}</OrgnlMsgId><OrgnlMsgNmId>{answers}</OrgnlMsgNmId>{group}"
        f"</OrgnlGrpInfAndSts>{batches * bool(transactions or batch)}</CstmrPmtStsRpt></Document>"
    ).encode()


def status_table(*rows, headings="Reference,Status,Reason code,Reason"):
    """Each row is a payout's number, and the rest of its cells."""
    return "".join(f"{line}\n" for line in [headings, *(f"{row(n)['reference']},{rest}" for n, rest in rows)]).encode()
