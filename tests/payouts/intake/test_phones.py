"""Reading a phone number. A text that could be read as someone else's number is refused."""

from random import Random

import phonenumbers
import pytest

from payouts.intake.accounts import _listed_mobiles, phone_number


@pytest.mark.parametrize(
    "text", ["+260971234567", "0971234567", "971234567", "260971234567", "00260 97 1234567", "+260 (0)97-123.45.67"]
)
def test_each_way_of_writing_a_number_gives_the_same(text):
    assert phone_number(text, "ZM") == "+260971234567"


def test_every_countrys_example_is_read_as_itself():
    for country in phonenumbers.SUPPORTED_REGIONS:
        example = phonenumbers.example_number(country)
        international = phonenumbers.format_number(example, phonenumbers.PhoneNumberFormat.E164)
        national = phonenumbers.format_number(example, phonenumbers.PhoneNumberFormat.NATIONAL).replace("/", " ")
        assert phone_number(international, country) == phone_number(national, country) == international


@pytest.mark.parametrize(
    "text",
    [
        "0812345FRED",  # letters, as keypad digits
        "08123456O789",  # a letter for a zero, which is dropped
        "l08123456789",
        "08123456789 ext. 12",
        "0812345678x9",
        "0812345678,9",
        "0812345678;9",
        "0812345678#9",
        "08123456789 / x 08129876543",
        "08123456789/90",  # two numbers that differ in their last digits
        "0812345678*9",
        "tel:+628123456789",
    ],
)
def test_what_the_library_alone_would_make_a_number_of_is_refused(text):
    assert phonenumbers.parse(text, "ID")  # where numbers have several lengths, so that few of these would stand out
    with pytest.raises(ValueError, match="phone number in ID"):
        phone_number(text, "ID", of_any_length=True)


@pytest.mark.parametrize(
    "text",
    ["", "+", "()", "++260971234567", "0971234567+", "+254712345678", "0971234", "9.7123E+8", "0971234567 0977654321"],
)
def test_what_is_no_number_of_the_country_is_refused(text):
    with pytest.raises(ValueError, match="phone number in ZM"):
        phone_number(text, "ZM")


def test_a_listed_mobile_that_is_spared_the_parser_comes_out_as_the_parser_has_it():
    random = Random(1)
    for country in sorted(phonenumbers.SUPPORTED_REGIONS):
        if example := phonenumbers.example_number_for_type(country, phonenumbers.PhoneNumberType.MOBILE):
            digits = len(phonenumbers.national_significant_number(example))
            for _ in range(20):
                national = f"{random.randrange(10**digits):0{digits}}"
                for text in (
                    f"{start}{national}" for start in (f"+{example.country_code}", example.country_code, "0", "")
                ):
                    if _listed_mobiles(country).fullmatch(text):
                        # A space gets it parsed.
                        assert phone_number(text, country) == phone_number(f"{text} ", country)


@pytest.mark.parametrize("text", ["+260971234567", "0971234567", "260971234567", "971234567"])
def test_the_usual_forms_are_spared_the_parser(monkeypatch, text):
    monkeypatch.delattr(phonenumbers, "parse")
    assert phone_number(text, "ZM") == "+260971234567"
