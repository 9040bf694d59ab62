from partners.errors import ErrorCode

# Warm for the partner's faults, blue for ours, green for the recipient's.
COLOURS = {
    ErrorCode.PARTNER_OUTAGE: "#c2362b",
    ErrorCode.TIMEOUT: "#e8821e",
    ErrorCode.TRANSIENT: "#e6c13d",
    ErrorCode.UNRECOGNISED: "#9b59b6",
    ErrorCode.RATE_LIMIT: "#5aa9e6",
    ErrorCode.INSUFFICIENT_FUNDS: "#2b6cb0",
    ErrorCode.INVALID_REQUEST: "#8f9ff0",
    ErrorCode.AUTH: "#3c3f9e",
    ErrorCode.FATAL: "#d1509b",
    ErrorCode.INVALID_ACCOUNT: "#2a9d8f",
    ErrorCode.RECIPIENT_LIMIT: "#8bc98b",
    ErrorCode.DECLINED: "#4a6b3a",
    ErrorCode.DUPLICATE: "#98a2b3",
}
