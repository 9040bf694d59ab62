"""Times the reading of large CSV statements, each in a process of its own. It needs no servers."""

import argparse
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

START = datetime(2026, 3, 1, tzinfo=UTC)
B2C = "Business Payment to Customer via API"

Row = Callable[[int, str, float, datetime], str]

LAYOUTS: dict[str, tuple[str, Row]] = {
    "plain": (
        "reference,amount,currency,date,status,fee,partner_reference",
        lambda n, ours, amount, at: f"{ours},{amount:.2f},ZMW,{at:%FT%TZ},paid,0.50,P{n:09}",
    ),
    "messy": (
        "\ufeffAcme Ltd\n\nREFERENCE;Amount;Currency;Date;Status",
        lambda n, ours, amount, at: (
            f" {ours};{f'{amount:,.2f}'.translate(str.maketrans(',.', '.,'))} €;eur;{at:%m/%d/%Y %I:%M %p};Completed"
            + "\n;;;;" * (n % 50 == 0)
        ),
    ),
    "pawapay": (
        "Creation Date,MSISDN,Transaction ID,Amount,Currency,Country,MNO,Type,Balance,Reason,Metadata",
        lambda n, ours, amount, at: f"{at:%F %T},26076{n:07},{ours},-{amount:.2f},ZMW,ZMB,MTN_MOMO_ZMB,Payout,{n}.00,,",
    ),
    "mpesa": (
        "Receipt No.,Completion Time,Initiation Time,Details,Transaction Status,Paid In,Withdrawn,Balance,"
        "Balance Confirmed,Reason Type,Other Party Info,Linked Transaction ID,A/C No.",
        lambda n, ours, amount, at: (
            f"T{n:09},{at:%d-%m-%Y %T},{at:%d-%m-%Y %T},Business Payment to 2547{n:08},Completed,,-{amount:.2f},"
            f"{n}.00,true,{B2C},2547{n:08} - Amani Mfano,,"
        ),
    ),
    "wise": (
        '"TransferWise ID",Date,"Date Time",Amount,Currency,Description,"Payment Reference","Running Balance",'
        '"Total fees"',
        lambda n, ours, amount, at: (
            f'TRANSFER-{n},{at:%d-%m-%Y},"{at:%d-%m-%Y %T}.250",-{amount:.2f},EUR,"Sent money",{ours},{n}.00,0.50'
        ),
    ),
}


def write(file: Path, layout: str, rows: int) -> None:
    header, row = LAYOUTS[layout]
    with file.open("w", encoding="utf-8") as text:
        print(header, file=text)
        for n in range(rows):
            print(row(n, str(uuid.uuid4()), 1 + n * 7919 % 500_000 / 100, START + timedelta(seconds=2 * n)), file=text)


def measure(file: Path) -> None:
    from payouts.reconcile.formats.reading import read_statement

    data, wall, cpu = file.read_bytes(), time.perf_counter(), time.process_time()
    lines = len(read_statement(data, ZoneInfo("Africa/Lusaka")).lines)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) // 1024
    print(f"{file.stem:8} {lines:,} lines, {len(data) >> 20} MB: {wall:.2f} s, {cpu:.2f} s of CPU, {peak} MB at most")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--file", type=Path, help="time this one")
    options = parser.parse_args()
    if options.file:
        measure(options.file)
        return
    with tempfile.TemporaryDirectory() as folder:
        for layout in LAYOUTS:
            write(file := Path(folder, f"{layout}.csv"), layout, options.rows)
            subprocess.run([sys.executable, "-m", "benchmarks.reading_tables", "--file", file], check=True)


if __name__ == "__main__":
    main()
