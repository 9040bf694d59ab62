"""A twin for each vendor. Every module here is found by itself."""

from importlib import import_module
from pkgutil import iter_modules

from partners.sandbox.vendor import Vendor

TWINS: dict[str, type[Vendor]] = {
    twin.name: twin
    for module in iter_modules(__path__, f"{__name__}.")
    for twin in vars(import_module(module.name)).values()
    if isinstance(twin, type) and issubclass(twin, Vendor) and twin.__module__ == module.name
}
