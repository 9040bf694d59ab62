"""Checks statements' fees against tariffs, and works out service credits."""
