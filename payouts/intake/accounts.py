"""Reads phone numbers, and judges whether an account can exist. What cannot be told is left to the partner."""

import re
from functools import cache

import phonenumbers
from phonenumbers import PhoneMetadata, PhoneNumberType
from stdnum import numdb
from stdnum.iso7064 import mod_97_10

from partners.codes import country_name

# The parser finds something to dial in any text, and for a payout that may be a stranger's number. It reads letters as
# keypad digits or drops them, cuts off an extension, and joins two numbers or takes the first.
_ONLY_A_NUMBER = re.compile(r"\+?[0-9 ().-]+")
_NOT_MOBILE = {
    PhoneNumberType.FIXED_LINE: "a landline",
    PhoneNumberType.TOLL_FREE: "a toll-free number",
    PhoneNumberType.PREMIUM_RATE: "a premium-rate number",
    PhoneNumberType.SHARED_COST: "a shared-cost number",
}
# Payrolls still hold the numbers of eight digits that these countries had.
_OLD_DIGITS = 8
_RENUMBERED = {
    "BJ": "Benin's numbers now have ten digits: 01, and then the old eight.",
    "CI": "Côte d'Ivoire's numbers now have ten digits: the network's 01, 05 or 07, and then the old eight.",
}
_SANDBOX_NUMBERS = re.compile(r"\+229(?:51|95)345[0-9]{2}9")  # pawaPay's for Benin keep the old numbering
_LANDLINES_WITH_WALLETS = ("+25631", "+25639")  # MTN Uganda's are SIM cards

# Only where every bank of the country keeps to them.
_BANK_DIGITS = {
    "NG": ((10,), "10 digits"),
    "GB": ((8, 14), "8 digits, or 14 with its sort code"),
    "MX": ((10, 16, 18), "18 digits (CLABE), or 16 for a card or 10 for a phone"),
    "AR": ((22,), "22 digits (CBU or CVU)"),
}
_ONLY_DIGITS = {"NG"}  # elsewhere an alias or dashes may do
_PLACEHOLDER = re.compile(r"[^0-9@]{1,5}|(?i:unknown|pending|missing)")
_IBAN_START = re.compile("[A-Za-z]{2}[0-9]{2}")


def phone_number(text: str, country: str, *, of_any_length: bool = False) -> str:
    """In E.164. Whether money can go to it is for `account_problem` to say."""
    if listed := _listed_mobiles(country).fullmatch(text):
        return f"+{phonenumbers.country_code_for_region(country)}{listed['national']}"
    try:
        number = phonenumbers.parse(text, country) if _ONLY_A_NUMBER.fullmatch(text) else None
    except phonenumbers.NumberParseException:
        number = None
    if (
        number is None
        or number.country_code != phonenumbers.country_code_for_region(country)
        or not (of_any_length or _has_a_possible_length(number))
    ):
        raise ValueError(f"Not a possible phone number in {country}.")
    return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)


def watched_account(account: str, country: str, method: str) -> str:
    """Normalised where it can be, and otherwise as another sender had it."""
    if method != "mobile_money":
        return account.replace(" ", "")
    try:
        return phone_number(account, country) if country else account
    except ValueError:
        return account


def is_spreadsheet_decimal(text: str) -> bool:
    """`phone_number` takes the ".0" that a spreadsheet leaves on a number for one more digit."""
    return text.endswith(".0") and text[:-2].removeprefix("+").isdigit()


def account_problem(account: str, country: str, method: str) -> str:
    """Why nobody could be paid there, or nothing. `account` is as the schema has normalised it."""
    if method == "mobile_money":
        return "" if _listed_mobiles(country).fullmatch(account) else _mobile_problem(account, country)
    if _PLACEHOLDER.fullmatch(account):
        return f"“{account}” is not an account number."
    if _IBAN_START.match(account) and _is_meant_as_iban(compact := account.replace("-", "").upper(), country):
        return _iban_problem(compact)
    return _bank_problem(account, country) if country in _BANK_DIGITS else ""


def _has_a_possible_length(number: phonenumbers.PhoneNumber) -> bool:
    return phonenumbers.is_possible_number_with_reason(number) == phonenumbers.ValidationResult.IS_POSSIBLE


@cache
def _listed_mobiles(country: str) -> re.Pattern[str]:
    """The library's own pattern, after the country code or a zero. To parse those would slow intake by a third."""
    about = PhoneMetadata.metadata_for_region(country)
    if not (about and about.mobile and about.mobile.national_number_pattern):
        return re.compile("(?!)")
    # Only where a zero is simply dropped, and only if it does not begin a call abroad.
    code, starts = about.country_code, [rf"\+{about.country_code}"]
    if about.national_prefix_for_parsing == "0" and about.general_desc:
        # Exports also leave out the plus, or the zero. A number that is whole with the code's digits keeps them.
        at_home = f"0|(?!0|{code})|(?!(?:{about.general_desc.national_number_pattern})$){code}"
        starts.append(f"(?!{about.international_prefix})(?:{at_home})")
    return re.compile(f"(?:{'|'.join(starts)})(?P<national>{about.mobile.national_number_pattern})", re.ASCII)


def _mobile_problem(account: str, country: str) -> str:
    """A range that the library does not list is taken, since networks open them faster than it is updated."""
    if is_spreadsheet_decimal(account):
        return "A spreadsheet has written this as a decimal. Give the number without its “.0”."
    about = PhoneMetadata.metadata_for_region(country)
    if not (about and about.mobile and about.mobile.possible_length) or _SANDBOX_NUMBERS.fullmatch(account):
        return ""
    national, lengths = account.removeprefix(f"+{about.country_code}"), about.mobile.possible_length
    if about.national_prefix == "0" and national.startswith("0"):
        # The parser leaves the zero on a number that is too short without it.
        national = national[1:]
        if len(national) in lengths:
            return "It begins with a zero too many."
    if country in _RENUMBERED and len(national) == _OLD_DIGITS:
        return _RENUMBERED[country]
    if len(national) not in lengths:
        *others, last = map(str, lengths)
        allowed = f"{', '.join(others)} or {last}" if others else last
        return (
            f"A mobile number in {country_name(country)} has {allowed} digits after +{about.country_code}, "
            f"and this has {len(national)}."
        )
    if account.startswith(_LANDLINES_WITH_WALLETS):
        return ""
    kind = _NOT_MOBILE.get(phonenumbers.number_type(phonenumbers.parse(account)))
    return f"This is {kind} in {country_name(country)}. Give a mobile number." if kind else ""


def _bank_problem(account: str, country: str) -> str:
    lengths, in_words = _BANK_DIGITS[country]
    is_digits = account.isascii() and account.isdigit()
    if len(account) in lengths if is_digits else country not in _ONLY_DIGITS:
        return ""
    rule = f"A bank account in {country_name(country)} has {in_words}"
    if not is_digits:
        return f"{rule}, and nothing else."
    advice = " A spreadsheet may have dropped its leading zeros." if len(account) < max(lengths) else ""
    return f"{rule}, and this has {len(account)}.{advice}"


def _is_meant_as_iban(account: str, country: str) -> bool:
    """Where IBANs are not used, a bank's own numbers may begin with letters too."""
    length = _iban_length(account[:2])
    return bool(length and (_iban_length(country) or len(account) == length))


def _iban_problem(account: str) -> str:
    if len(account) != (length := _iban_length(account[:2])):
        return f"An IBAN that begins with {account[:2]} has {length} characters, and this has {len(account)}."
    return "" if mod_97_10.is_valid(account[4:] + account[:4]) else "This IBAN fails its check. Look for a typo."


@cache
def _iban_length(country: str) -> int:
    """0 for a country that is not in the IBAN registry."""
    layout = numdb.get("iban").info(country)[0][1].get("bban")
    return 4 + sum(map(int, re.findall("[0-9]+", layout))) if layout else 0
