"""Whether a message is from one of a source's senders.

Anyone can write any From line. The mail server that received the message checks it, by DMARC or DKIM, and puts the
result in a new Authentication-Results header (RFC 8601), above all that came with the message. So only the topmost one
counts. It proves the sender's domain, and not the name before the @.
"""

import re
from email.message import Message
from email.utils import getaddresses

from partners.models import Source

_PROPERTY = re.compile(r"([\w.-]+)(?:/\d+)?\s*=\s*(\S*)")


def sender_objection(message: Message, source: Source) -> str:
    """Empty where the message may be taken."""
    named = getaddresses([str(each) for each in message.get_all("From", [])])
    sender = named[0][1].lower() if len(named) == 1 and named[0][1].count("@") == 1 else ""
    domain = sender.partition("@")[2]
    if not (sender and {sender, f"@{domain}"} & set(source.senders)):
        return "It is not from one of the named senders."
    if source.trust_from:
        return ""
    header = str(message.get("Authentication-Results", "")).lower()
    server, *results = _without_comments(header).split(";")
    if not (server := "".join(server.split()[:1])):
        return "No mail server has verified its sender, so it may be forged. If yours never does, see trust_from."
    if server != source.verified_by.lower():
        return f"Its sender was checked by {server[:100]}, and not by {source.verified_by}."
    checks = [dict(found[1:], check="=".join(found[0])) for each in results if (found := _PROPERTY.findall(each))]
    # A server that repeats the sender's words unescaped would let them add a result, or hide its own in a comment.
    is_doubtful = "dmarc=fail" in header or sum(each["check"].startswith("dmarc=") for each in checks) > 1
    if is_doubtful or not any(_proves(each, domain) for each in checks):
        return f"{source.verified_by} could not verify that it is from {domain}, so it may be forged."
    return ""


def _proves(result: dict[str, str], domain: str) -> bool:
    """SPF alone does not, since it is about the envelope's sender."""
    if result["check"] == "dmarc=pass":
        return result.get("header.from") == domain
    signer = result.get("header.d") or result.get("header.i", "").rpartition("@")[2]
    return result["check"] == "dkim=pass" and "." in signer and f".{domain}".endswith(f".{signer}")


def _without_comments(header: str) -> str:
    """Comments and quoted text may repeat what the sender wrote, so they must not be read as results.

    Where one is never closed, only the server's name is kept.
    """
    kept, depth, is_quoted = [], 0, False
    for token in re.findall(r"\\.|.", header, re.DOTALL):
        if is_quoted:
            is_quoted = token != '"'
            kept.append(token if re.fullmatch(r"[\w.@-]", token) else "?" * is_quoted)
        elif token in "()":
            depth = depth + 1 if token == "(" else max(depth - 1, 0)
            kept.append(" ")
        elif not depth:
            is_quoted = token == '"'
            kept.append("" if is_quoted else token)
    text = "".join(kept)
    return text.partition(";")[0] if depth or is_quoted else text
