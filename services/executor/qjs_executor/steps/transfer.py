"""The `transfer` step, which `do ftpnauto` stands for."""

from qjs_contracts.refusal import Refused
from qjs_executor.site import Site
from qjs_executor.steps import download, upload


def run(settings: dict[str, str], site: Site) -> str | None:
    code, direction = site.fill(settings["code"]), settings["direction"]
    if direction not in (transfer := site.defined("transfers", code)):
        raise Refused(f'the transfer "{code}" has no {direction}. Define transfers.{code}.{direction}')
    return (download.run if direction == "download" else upload.run)(transfer[direction], site)
