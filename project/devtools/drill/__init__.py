"""The fault drill: a real installation is maltreated, and then judged by the sandbox's books."""
