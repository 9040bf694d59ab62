import re
from pathlib import Path

import lxml.html
import pytest
from django.conf import settings
from django.template import engines
from django_cotton.compiler_regex import CottonCompiler

from payouts.base.progress import Progress

TEMPLATES = Path(settings.TEMPLATES[0]["DIRS"][0])
TYPED = ['"><b id="typed">&amp;', "' id='typed", "{{ request }}{% now 'Y' %}<c-notice />", "[1, 2]"]


@pytest.fixture
def draw(rf):
    def drawn(source, **context):
        template = engines["django"].from_string(CottonCompiler().process(source))
        return lxml.html.fragment_fromstring(template.render(context, rf.get("/")), create_parent=True)

    return drawn


@pytest.mark.parametrize("text", TYPED)
@pytest.mark.parametrize("given", [':{}="text"', '{}="{{{{ text }}}}"'])
def test_what_a_user_typed_stays_text_however_it_reaches_a_component(draw, given, text):
    page = draw(
        f"""<c-list.page {given.format("title")}>
              <c-slot name="lead">{{{{ text }}}}</c-slot>
              <c-list.tick {given.format("value")} {given.format("label")} />
              <c-reason-button to="/" text="Pause" confirm="Do it" {given.format("of")}>{{{{ text }}}}</c-reason-button>
            </c-list.page>""",
        text=text,
    )
    shown = page.xpath("//h1/text() | //h1/../p/text() | //*[@name='only']/@value | //form/p/text()")
    assert shown == [text] * 4
    assert page.xpath("//@aria-label | //*[@class='unseen']/text()") == [f"Tick {text}", f" {text}"]
    assert page.xpath("//*[@id='typed']") == []


def test_a_component_does_not_see_its_callers_variables(draw):
    page = draw('<c-post-button to="/">Go</c-post-button>', seen="7", style="danger")
    assert page.xpath("//input/@name | //button/@class") == ["csrfmiddlewaretoken", ""]


def test_no_template_uses_what_cotton_does_not_escape():
    """`attrs` writes a value as it is, and a `:name` that holds a tag is read as a Python literal."""
    unsafe = re.compile(r'\{\{ attrs\b|<c-[^>]* :[\w-]+="[^"]*\{[{%]')
    assert [path.name for path in TEMPLATES.rglob("*.html") if unsafe.search(path.read_text())] == []


def test_every_form_that_posts_has_the_token():
    posting = re.compile(r'<form [^>]*method="post".*?</form>', re.DOTALL)
    forms = [(path.name, form) for path in TEMPLATES.rglob("*.html") for form in posting.findall(path.read_text())]
    assert len(forms) > 20
    assert [name for name, form in forms if "{% csrf_token %}" not in form] == []


def test_every_template_compiles_and_names_only_components_and_templates_that_exist():
    for path in TEMPLATES.rglob("*.html"):
        engines["django"].get_template(str(path.relative_to(TEMPLATES)))
        for name in re.findall(r'\{% include "([^"]+)"', source := path.read_text()):
            assert (TEMPLATES / name).exists(), (path, name)
        for name in set(re.findall(r"<c-([\w.-]+)", source)) - {"slot", "vars"}:
            file = TEMPLATES / "components" / name.replace(".", "/").replace("-", "_")
            assert file.with_suffix(".html").exists() or (file / "index.html").exists(), (path, name)


def test_progress_with_no_total_has_a_bar_with_no_value(draw):
    bars = [draw("<c-progress :progress />", progress=each) for each in (Progress(1200, 5000), Progress(label="Wait"))]
    assert [(bar.xpath("//@value"), bar.text_content().strip()) for bar in bars] == [
        (["1200"], "1,200 of 5,000"),
        ([], "Wait"),
    ]


def test_a_name_that_is_not_there_is_noticed(draw, undefined_in_templates):
    draw("<c-progress :progress /><c-moment />", progress=range(3))
    assert undefined_in_templates == {
        "components/progress.html: progress.total",
        "components/progress.html: progress.text",
        "components/moment.html: at",
    }
    undefined_in_templates.clear()
