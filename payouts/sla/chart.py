from collections.abc import Sequence
from html import escape
from typing import Any

from plotly import graph_objects

from partners.errors import ErrorCode
from payouts.models.fields import label
from payouts.sla.rates import Rates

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


def error_rates_figure(partners: Sequence[Rates]) -> dict[str, Any]:
    """A bar for each partner, split by error code."""
    slugs = [rates.partner.slug for rates in partners]
    bars = [
        graph_objects.Bar(
            name=label(code),
            orientation="h",
            y=slugs,
            x=[rates.errors.get(code, 0) / rates.attempts for rates in partners],
            customdata=[[rates.errors.get(code, 0), rates.attempts] for rates in partners],
            marker={"color": colour},
            hovertemplate=f"{label(code)}: %{{x:.2%}} (%{{customdata[0]}} of %{{customdata[1]}})<extra></extra>",
        )
        for code, colour in COLOURS.items()
        if any(code in rates.errors for rates in partners)
    ]
    # Plotly renders markup in labels.
    names = [escape(str(rates.partner), quote=False) for rates in partners]
    layout = graph_objects.Layout(
        barmode="stack",
        bargap=0.45,
        height=150 + 52 * len(partners),
        margin={"l": 8, "r": 16, "t": 8, "b": 8},
        showlegend=True,
        legend={"orientation": "h", "traceorder": "normal", "x": 0, "y": 1, "yanchor": "bottom"},
        xaxis={"tickformat": ".1~%", "title": {"text": "Share of attempts"}, "automargin": True, "rangemode": "tozero"},
        yaxis={
            "type": "category",
            "autorange": "reversed",
            "tickvals": slugs,
            "ticktext": names,
            "ticklabelstandoff": 10,
            "automargin": True,
        },
    )
    return {"data": [bar.to_plotly_json() for bar in bars], "layout": layout.to_plotly_json()}
