"""XML as the kind of tree that JSON makes, so that the same paths and rules read both.

An element is its text, or a dict of its children, its attributes (`@name`) and its text (`#text`). Names have no
namespace, since a prefix is the writer's choice.
"""

import re
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache, reduce
from typing import Any

import msgspec
from jmespath.parser import ParsedResult
from jmespath.visitor import TreeInterpreter
from lxml import etree

from partners.strict_json import contradicts_itself

MAX_XML_CHARACTERS = 256 * 1024
MAX_XML_DEPTH = 40  # with that of any XML inside an element
TEXT = "#text"
AS_XML = "xml"  # any full path may begin with this, which shows that it is not meant for JSON

Tree = dict[str, Any]
_Step = Any  # of a parsed JMESPath

DECLARATION = re.compile(r"\A[\s\ufeff]*<\?xml\s[^<>]*\?>")
_START = re.compile(r"[\s\ufeff]*<")
_PAGE = re.compile(
    r"(\{.*\})?(?i:html)|\{http://www.w3.org/1999/xhtml\}.*|(?i:head|body|title|h[1-6]|div|p|pre|center)"
)
# These say how a value is written, and nothing about a transfer.
_PLUMBING = ("{http://www.w3.org/", "{http://schemas.xmlsoap.org/")
# Gateways' errors have these roots, and so do the paths of rules that were written for a partner's JSON.
_AS_IN_JSON = ("error", "errors", "fault", "message", "status", "code")
_ERROR_ROOTS = re.compile("error|fault|exception|gateway|proxy", re.IGNORECASE)
_XPATH_STEP = re.compile(r"(@?)(?:[\w-]+:)?([A-Za-z_][\w-]*)")
_UTF_16 = {b"\xff\xfe": "utf-16", b"\xfe\xff": "utf-16", b"<\0": "utf-16-le", b"\0<": "utf-16-be"}
_DECLARED = re.compile(rb"""\s*<\?xml\s[^<>]*encoding\s*=\s*["']([\w-]+)""")
_LEGACY_ENCODING = re.compile(r"(iso|windows|cp|latin|koi8|gb|big5|euc|shift)[\w-]*", re.IGNORECASE)
# Each needs its end tag, and holds no tag or quote, so that a name like `<pin>` cannot blank out the fields after it.
_PASSWORD = re.compile(
    r"""(?P<start>(?:<|&lt;)(?P<name>(?:[\w-]{1,40}:)?(?i:password|pin))(?:\s(?:(?!&[lg]t;)[^<>]){0,300}+)?(?:>|&gt;))"""
    r"""(?:<!\[CDATA\[[^\]]{1,300}\]\]>|[^<"]{1,300}?)(?=(?:<|&lt;)/(?P=name)\b)"""
)

_json = msgspec.json.Decoder(float_hook=Decimal)


class TwoValuesError(ValueError):
    """A path asks for one value where the reply has several."""


class _Repeated(list[Any]):
    """Elements of one name. A path that does not pick one of them can be answered only if they agree."""


def decode_reply(body: bytes, content_type: str = "") -> str:
    """What is valid UTF-8 is taken as that, since many a reply declares an encoding that it is not in."""
    if encoding := _UTF_16.get(body[:2]):
        return body.decode(encoding, "replace")
    with suppress(UnicodeDecodeError):
        return body.decode("utf-8-sig")
    if body.lstrip().startswith(b"<"):
        declared = _DECLARED.match(body)
        for name in (content_type.lower().partition("charset=")[2].strip('"'), declared and declared[1].decode()):
            if name and (known := _LEGACY_ENCODING.match(name)):
                with suppress(LookupError):
                    return body.decode(known[0], "replace")
    return body.decode("utf-8-sig", "replace")


def looks_like_xml(text: str) -> bool:
    return bool(_START.match(text))


def parse_elements(text: str) -> etree._Element:
    """Inside an element of our own, where no DTD can stand, and so no entity. Raises `ValueError`."""
    if len(text) > MAX_XML_CHARACTERS:
        raise ValueError("The XML is too long.")
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)
    inner = DECLARATION.sub(lambda found: "\n" * found[0].count("\n"), text).lstrip("\ufeff")
    try:
        return etree.fromstring(f"<xml>{inner}</xml>".encode(), parser)
    except etree.XMLSyntaxError as error:
        cause = error.msg.partition(", line ")[0].strip().rstrip(".")
        raise ValueError(f"This is not well-formed XML: at line {error.lineno}, {cause}.") from None


def parse_root(text: str) -> etree._Element:
    """Raises `ValueError`."""
    around = parse_elements(text)
    if len(around) != 1 or _own_text(around):
        raise ValueError("This is not well-formed XML: it needs one element around all the rest.")
    return around[0]


@lru_cache(maxsize=8)  # one reply is asked for several times in a row
def tree_of(text: str) -> Tree | None:
    """None for anything but one document of XML that is no web page."""
    with suppress(ValueError):
        if looks_like_xml(text) and not _PAGE.fullmatch((root := parse_root(text)).tag):
            tree = {_local(root.tag): _value_of(root, MAX_XML_DEPTH)}
            return {AS_XML: tree} if _local(root.tag) in _AS_IN_JSON else tree
    return None


def with_short_paths(tree: Tree, *, is_expected: bool) -> Tree:
    """Lets a path leave out a SOAP envelope, and the one element around an answer.

    That element is what tells an answer from a gateway's XML. So it is still needed where its name speaks of trouble,
    and where there is no envelope and nothing else says that the partner answers in XML.
    """
    document = _inside(tree, AS_XML) or tree
    envelope = _inside(document, "Envelope")
    content = _inside(envelope, "Body") or (document if is_expected else {})
    names = [name for name in content if not name.startswith("@")]
    answer = _inside(content, names[0]) if len(names) == 1 and not _ERROR_ROOTS.search(names[0]) else {}
    return answer | content | envelope | tree | {AS_XML: document}


def has_fault_and_answer(tree: Tree) -> bool:
    """SOAP lets nothing stand beside a fault, but for the parts of it that old servers put in `multiRef`."""
    names = {name for name in _inside(_inside(tree, "Envelope"), "Body") if not name.startswith("@")}
    return "Fault" in names and bool(names - {"Fault", "multiRef"})


def full_path(path: str, tree: Tree) -> str:
    """For a path of plain names that begins too far in. Empty where the reply has no such place."""
    level = [("", tree)]
    while level:
        for start, element in level:
            *around, last = path.split(".")
            if last in reduce(_inside, around, element):
                return start + path
        level = [(f"{start}{name}.", _inside(each, name)) for start, each in level for name in each]
    return ""


def advice_on(path: str) -> str:
    """For what is not a JMESPath, and looks meant for XML. Empty for anything else."""
    if not set(path) & set(":/@"):
        return ""
    steps = [_XPATH_STEP.fullmatch(each) for each in re.split(r"[/.]+", path.removesuffix("/text()").strip("/."))]
    names = [step[1] + step[2] for step in steps if step]
    if len(names) < len(steps):
        names = ["Envelope", "Body", "PayResponse", "Amount", "@currency"]
    example = ".".join(name if name.isascii() and name.isidentifier() else f'"{name}"' for name in names)
    return f"{example}: with dots, and no prefixes"


def without_passwords(text: str) -> str:
    """A fault may quote its request, with a password that we do not know or that is too short to look for."""
    return _PASSWORD.sub(r"\g<start>[secret]", text) if "</" in text or "&lt;/" in text else text


def indented(text: str) -> str:
    """For people to read. What is not XML stays as it is."""
    if not tree_of(text):
        return text
    etree.indent(root := parse_root(text))
    return etree.tostring(root, encoding="unicode", with_tail=False)


def values_at(path: ParsedResult, tree: Tree) -> list[Any]:
    """Raises `TwoValuesError` and `JMESPathError`."""
    return _as_list(_plain(_XmlInterpreter().visit(path.parsed, tree)))


def value_at(path: ParsedResult, tree: Tree) -> object:
    """Raises `TwoValuesError` and `JMESPathError`."""
    return _only(values_at(path, tree))


def _value_of(element: etree._Element, depth: int) -> Tree | str:
    if not depth:
        raise ValueError("The XML is nested too deeply.")
    named: list[tuple[str, Any]] = [(_local(each.tag), _value_of(each, depth - 1)) for each in element]
    text = _own_text(element)
    if not named and (inner := _document_in(text, depth - 1)):
        named, text = list(inner.items()), ""
    attributes = [(str(name), value) for name, value in element.items()]
    named += [(f"@{_local(name)}", value) for name, value in attributes if not name.startswith(_PLUMBING)]
    if not named:
        return text
    by_name: dict[str, _Repeated] = {TEXT: _Repeated([text])} if text else {}
    for name, value in named:
        by_name.setdefault(name, _Repeated()).append(value)
    return {name: values if len(values) > 1 else values[0] for name, values in by_name.items()}


def _document_in(text: str, depth: int) -> Tree:
    """XML or a JSON object that is an element's text. Empty where it is only text."""
    inner: Tree | str = ""
    with suppress(ValueError, ArithmeticError, RecursionError):
        if looks_like_xml(text):
            inner = _value_of(parse_elements(text), depth)
        elif text.startswith("{") and not contradicts_itself(text) and _is_within(found := _json.decode(text), depth):
            inner = found
    return inner if isinstance(inner, dict) and TEXT not in inner else {}


def _is_within(value: object, depth: int) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return depth > 0 and all(_is_within(each, depth - 1) for each in inner)


def _inside(tree: Tree, name: str) -> Tree:
    return inner if isinstance(inner := tree.get(name), dict) else {}


def _local(name: str) -> str:
    return name.rpartition("}")[2]


def _own_text(element: etree._Element) -> str:
    return "".join([element.text or "", *(each.tail or "" for each in element)]).strip()


def _as_list(value: object) -> list[Any]:
    return list(value) if isinstance(value, list) else [] if value is None else [value]


def _only(values: list[Any]) -> Any:
    if any(each != values[0] for each in values):
        raise TwoValuesError
    return values[0] if values else None


def _plain(value: Any) -> Any:
    """An element that has text stands for that text, whatever attributes it has."""
    if isinstance(value, list):
        each = list(map(_plain, value))
        return _only(each) if isinstance(value, _Repeated) else each
    return value.get(TEXT, value) if isinstance(value, dict) else value


def _through(kind: str, step: _Step, count: int | None = None) -> _Step:
    """The step, with its first operands passed through `visit_<kind>`."""
    passed = [{"type": kind, "children": [each]} for each in step["children"][:count]]
    return step | {"children": passed + step["children"][len(passed) :]}


class _XmlInterpreter(TreeInterpreter):
    """XML does not say what is a list. So one element is a list of one wherever the path treats it as a list."""

    def visit_as_list(self, node: _Step, value: Any) -> Any:
        return _as_list(self.visit(node["children"][0], value))

    def visit_as_plain(self, node: _Step, value: Any) -> Any:
        return _plain(self.visit(node["children"][0], value))

    def visit_field(self, node: _Step, value: Any) -> Any:
        """A prefix in quotes is ignored, and an attribute may go without its `@`."""
        element = _only(value) if isinstance(value, _Repeated) else value
        if not isinstance(element, dict):
            return element if node["value"] == TEXT else None
        name = re.sub(r"[\w.-]+:", "", node["value"])
        return next((element[each] for each in (node["value"], name, f"@{name}") if each in element), None)

    def visit_index(self, node: _Step, value: Any) -> Any:
        return super().visit_index(node, _as_list(value))

    def visit_slice(self, node: _Step, value: Any) -> Any:
        return super().visit_slice(node, _as_list(value))

    def visit_flatten(self, node: _Step, value: Any) -> Any:
        return super().visit_flatten(_through("as_list", node, 1), value)

    def visit_projection(self, node: _Step, value: Any) -> Any:
        return super().visit_projection(_through("as_list", node, 1), value)

    def visit_filter_projection(self, node: _Step, value: Any) -> Any:
        return super().visit_filter_projection(_through("as_list", node, 1), value)

    def visit_comparator(self, node: _Step, value: Any) -> Any:
        return super().visit_comparator(_through("as_plain", node), value)

    def visit_function_expression(self, node: _Step, value: Any) -> Any:
        return super().visit_function_expression(_through("as_plain", node), value)
