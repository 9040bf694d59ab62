from contextlib import suppress

import psutil


def processes_of(product):
    """The live processes of an installation: its commands by their environment, and its servers by their folder."""
    home, found = str(product.home), []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("PAYOUTDESK_HOME", "").startswith(home) or process.cwd().startswith(home):
                found.append(process)
    return found
