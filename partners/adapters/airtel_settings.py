"""An Airtel partner's settings. Much differs from one country to the next."""

from partners.adapters.base import Setting

CREDENTIALS = (
    Setting("client_id", "Client id", "Of your application in Airtel's developer portal.", names_account=True),
    Setting("client_secret", "Client secret"),
    Setting(
        "encrypted_pin",
        "Encrypted PIN",
        "The disbursement wallet's PIN, as the portal encrypts it. Or give the PIN and the public key below.",
        required=False,
    ),
    Setting("pin", "PIN", "Used only where there is no encrypted PIN.", required=False),
    Setting(
        "public_key",
        "Airtel's public key",
        "From the portal, in Base64 or PEM. It encrypts the PIN, and signs messages.",
        required=False,
        secret=False,
        lines=4,
    ),
)

OPTIONS = (
    Setting("country", "Country", "The wallet's, such as UG. Each country needs its own partner.", names_account=True),
    Setting("currency", "Currency", "The wallet's, such as UGX.", names_account=True),
    Setting(
        "version",
        "Version of the API",
        "The one that the portal lists for your country's disbursements.",
        default="v2",
        choices={"v1": "v1", "v2": "v2", "v3": "v3"},
        names_account=True,
    ),
    Setting(
        "pin_padding",
        "Padding of the PIN",
        "Try the other if Airtel answers ROUTER116.",
        default="pkcs1",
        choices={"pkcs1": "PKCS #1 v1.5", "oaep": "OAEP with SHA-256"},
    ),
    Setting(
        "signing",
        "Message signing",
        "As it is set for your application in the portal. It needs the public key.",
        default="off",
        choices={"off": "Off", "on": "On"},
    ),
    Setting(
        "balance",
        "Ask for the balance",
        "Countries differ, and the wrong way may give the collection wallet's. Compare the figure with the portal's.",
        default="off",
        choices={"off": "Never", "query": "At /balance?type=DISB", "path": "At /balance/DISB"},
    ),
)
