"""A partner's own rules, which are tried before its adapter's stock rules."""
