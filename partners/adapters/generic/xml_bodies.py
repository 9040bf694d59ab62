"""What an XML template needs: how each of its values is escaped, and the headers that SOAP asks for."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from xml.sax.saxutils import escape

from lxml import etree

from partners.errors import ErrorCode, PartnerError
from partners.xml_trees import DECLARATION, looks_like_xml, parse_elements, parse_root, tree_of

Escape = Callable[[str], str]

_SOAP_11 = "{http://schemas.xmlsoap.org/soap/envelope/}Envelope"
_SOAP_12 = "{http://www.w3.org/2003/05/soap-envelope}Envelope"

_NUMBERED = re.compile(r"\{\{([0-9]+)\}\}")
_COMMENT_OR_CDATA = re.compile(r"<!--.*?-->|<\?.*?\?>|<!\[CDATA\[(.*?)\]\]>", re.DOTALL)
_JSON_START = re.compile(r'\s*[\[{][\s\[{]*"')
_OTHER_ENCODING = re.compile(r"""encoding\s*=\s*["'](?!utf-8["'])""", re.IGNORECASE)
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# A parser would turn the last three into spaces or line feeds.
_ENTITIES = {'"': "&quot;", "'": "&apos;", "\t": "&#9;", "\n": "&#10;", "\r": "&#13;"}


def escapes_of(template: str) -> dict[int, list[Escape]]:
    """For a template whose placeholders are `{{0}}`, `{{1}}` and so on: what each goes through. Raises `ValueError`."""
    if "<!DOCTYPE" in template:
        raise ValueError("Leave out the DOCTYPE. A request cannot have one.")
    if (declaration := DECLARATION.match(template)) and _OTHER_ENCODING.search(declaration[0]):
        raise ValueError('Requests are sent in UTF-8, so write encoding="UTF-8".')
    root = parse_root(template)
    if etree.QName(root).localname == "Envelope" and "soap" in root.tag and root.tag not in (_SOAP_11, _SOAP_12):
        known = " or ".join(etree.QName(each).namespace for each in (_SOAP_11, _SOAP_12))
        raise ValueError(f"A SOAP envelope's namespace is exactly {known}")
    if tree_of(template) is None:
        raise ValueError("This is a web page, or is nested too deeply.")
    escapes = dict(_escapes_within(template))
    if len(escapes) < len(_numbers_in(template)):
        raise ValueError("A placeholder can stand only in an element's text or an attribute's value.")
    return escapes


def escapes_in_field(text: str) -> dict[int, list[Escape]]:
    """For a field of a form or of JSON, which may hold a whole document of XML. Empty where it does not."""
    with suppress(ValueError):
        if looks_like_xml(text):
            return dict(_escapes_within(text))
    return {}


def xml_headers(body: str, action: str = "") -> dict[str, str]:
    """The envelope's namespace tells the version of SOAP. Raises `ValueError`."""
    if not re.fullmatch(r"[!#-\[\]-z|~]*", action := action.strip('"')):
        raise ValueError("Give the soapAction as the WSDL has it, such as urn:bank/Pay, with no space or placeholder.")
    tag = parse_root(body).tag
    if tag == _SOAP_11:
        return {"Content-Type": "text/xml; charset=utf-8", "SOAPAction": f'"{action}"'}
    if tag == _SOAP_12:
        return {"Content-Type": "application/soap+xml; charset=utf-8" + (action and f'; action="{action}"')}
    if action:
        raise ValueError("The body is not a SOAP envelope, so it takes no action.")
    return {"Content-Type": "application/xml; charset=utf-8"}


def _escapes_within(xml: str) -> Iterator[tuple[int, list[Escape]]]:
    """A value in XML or JSON that is itself an element's text is escaped for that first, and then for the element."""
    in_cdata = _numbers_in("".join(_COMMENT_OR_CDATA.findall(xml)))
    for element in parse_elements(xml).iter():
        for text in (element.text or "", element.tail or "", *map(str, element.values())):
            numbers = _numbers_in(text)
            inner: dict[int, list[Escape]] = {each: [for_json] if _JSON_START.match(text) else [] for each in numbers}
            if numbers and looks_like_xml(text):
                inner = _escapes_inside(element, text)
            for number, escapes in inner.items():
                yield number, [*escapes, _for_cdata if number in in_cdata else _for_xml]


def _escapes_inside(element: etree._Element, text: str) -> dict[int, list[Escape]]:
    try:
        return dict(_escapes_within(text))
    except ValueError as error:
        raise ValueError(f"Inside {etree.QName(element).localname}: {error}") from None


def _numbers_in(text: str) -> list[int]:
    return list(map(int, _NUMBERED.findall(text)))


def _for_xml(value: str) -> str:
    if found := _NOT_IN_XML.search(value):
        problem = f"A value holds the character U+{ord(found[0]):04X}, which XML cannot carry."
        raise PartnerError(ErrorCode.INVALID_REQUEST, problem)
    return escape(value, _ENTITIES)


def _for_cdata(value: str) -> str:
    """CDATA has no escapes, so a value that could end it stands between two sections."""
    escaped = _for_xml(value)
    return f"]]>{escaped}<![CDATA[" if re.search(r"[\]>\r]", value) else value


def for_json(value: str) -> str:
    return json.dumps(value)[1:-1]
