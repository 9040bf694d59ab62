"""Times the reading of a large camt.053, MT940 or BAI2 file: python -m benchmarks.bank_files camt 200000"""

import argparse
import io
import resource
import time
from collections.abc import Iterator
from zoneinfo import ZoneInfo

from payouts.reconcile.formats import bai2, camt, mt940

IBAN = "DE89370400440532013000"


def camt_text(entries: int) -> Iterator[str]:
    yield '<Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.053.001.02"><BkToCstmrStmt><Stmt>'
    for number in range(entries):
        yield (
            '<Ntry><Amt Ccy="EUR">12.50</Amt><CdtDbtInd>DBIT</CdtDbtInd><Sts>BOOK</Sts>'
            f"<BookgDt><Dt>2026-03-02</Dt></BookgDt><AcctSvcrRef>B{number}</AcctSvcrRef><BkTxCd><Domn><Cd>PMNT</Cd>"
            "<Fmly><Cd>ICDT</Cd><SubFmlyCd>ESCT</SubFmlyCd></Fmly></Domn></BkTxCd><NtryDtls><TxDtls>"
            f'<Refs><EndToEndId>{number + 1:032x}</EndToEndId></Refs><AmtDtls><TxAmt><Amt Ccy="EUR">12.50</Amt></TxAmt>'
            f"</AmtDtls><RltdPties><Cdtr><Nm>Zoë Müller</Nm></Cdtr><CdtrAcct><Id><IBAN>{IBAN}</IBAN></Id></CdtrAcct>"
            f"</RltdPties><RmtInf><Ustrd>Payout {number}</Ustrd></RmtInf></TxDtls></NtryDtls></Ntry>\n"
        )
    yield "</Stmt></BkToCstmrStmt></Document>"


def mt940_text(entries: int) -> Iterator[str]:
    yield f":20:STARTUMS\n:25:4411\n:60F:C260301EUR{entries * 12},\n"
    for number in range(entries):
        reference = f"{number + 1:032x}"
        text = f"116?00SEPA?20EREF+{reference[:22]}?21{reference[22:]}?22SVWZ+Payout {number}?31{IBAN}?32Zoë Müller"
        yield f":61:2603020302D12,NTRFNONREF//B{number}\n:86:{text[:65]}\n{text[65:]}\n"
    yield ":62F:C260302EUR0,\n"


def bai2_text(entries: int) -> Iterator[str]:
    yield "01,BANK,US,260303,0200,1,,,2/\n02,US,BANK,1,260302,,USD,2/\n03,4411,USD/\n"
    for number in range(entries):
        yield f"16,495,1250,Z,B{number},{number + 1:032x},Outgoing wire/\n88,Payout {number}\n"
    total, records = entries * 1250, entries * 2
    yield f"49,{total},{records + 2}/\n98,{total},1,{records + 4}/\n99,{total},1,{records + 6}/\n"


FORMATS = {"camt": (camt_text, camt.read), "mt940": (mt940_text, mt940.read), "bai2": (bai2_text, bai2.read)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("format", choices=FORMATS)
    parser.add_argument("entries", type=int)
    given = parser.parse_args()
    write, read = FORMATS[given.format]
    file = io.BytesIO()
    file.writelines(piece.encode() for piece in write(given.entries))
    began = time.process_time()
    contents = read(file.getvalue(), ZoneInfo("UTC"))
    seconds, peak = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(f"{contents.entries:,} entries, {file.tell() // 2**20} MB: {seconds:.1f} s of CPU, {peak} MB at most")


if __name__ == "__main__":
    main()
