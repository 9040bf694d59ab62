"""The fault drill: a real installation is put through faults, and then judged by the sandbox's books."""
