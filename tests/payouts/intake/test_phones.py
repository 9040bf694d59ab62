from random import Random

import phonenumbers

from payouts.intake.accounts import parsed, phone_number


def outcome(read, text, country):
    try:
        return read(text, country)
    except ValueError:
        return None


def test_the_short_cut_agrees_with_the_parser_in_every_country():
    random, read = Random(1), 0
    for country in sorted(phonenumbers.SUPPORTED_REGIONS):
        example = phonenumbers.example_number_for_type(country, phonenumbers.PhoneNumberType.MOBILE)
        usual = phonenumbers.national_significant_number(example or phonenumbers.example_number(country))
        code = phonenumbers.country_code_for_region(country)
        others = (str(random.randrange(10 ** (len(usual) + more))) for more in (0, 0, 0, 1, -1))
        for national in (usual, *others):
            for text in (f"{start}{national}" for start in ("", "0", "00", code, f"+{code}", f"+{code}0")):
                found = outcome(phone_number, text, country)
                assert found == outcome(parsed, text, country), (country, text)
                read += bool(found)
    assert read > 3000
