"""The functions' names, and the types that each takes and gives."""

import re
from dataclasses import dataclass

from qjs_contracts.foxpro.tree import FoxType
from qjs_contracts.refusal import Refused, Unknown

SHORTEST_ABBREVIATION = 4

# Parameters, then the result. Beside FoxPro's type letters, I is a number whose fraction is dropped and ? is any
# type. Those after | are optional, and * repeats the last. A result of ? follows from the arguments.
_DECLARED = {
    "alltrim ltrim rtrim trim": "C|?C*>C",
    "upper lower proper": "C>C",
    "left right replicate": "CI>C",
    "substr": "CI|I>C",
    "stuff": "CIIC>C",
    "padl padr padc": "?I|C>C",
    "space chr": "I>C",
    "len asc val": "C>N",
    "isalpha isdigit islower isupper hastask": "C>L",
    "at atc rat": "CC|I>N",
    "occurs": "CC>N",
    "like": "CC>L",
    "strtran": "CC|CIII>C",
    "chrtran": "CCC>C",
    "getwordcount": "C|C>N",
    "getwordnum": "CI|C>C",
    "str": "N|II>C",
    "transform": "?|C>C",
    "abs ceiling exp floor int log log10 sign sqrt": "N>N",
    "round": "NI>N",
    "mod": "NN>N",
    "date": "|III>D",
    "datetime": "|IIIIII>T",
    "time": ">C",
    "seconds": ">N",
    "ctod": "C>D",
    "ctot": "C>T",
    "dtoc": "D|I>C",
    "ttoc": "T|I>C",
    "dtos cdow cmonth dmy mdy": "D>C",
    "dtot": "D>T",
    "ttod": "T>D",
    "year month day": "D>N",
    "hour minute sec": "T>N",
    "dow quarter": "D|I>N",
    "week": "D|II>N",
    "gomonth": "DI>D",
    "empty isblank isnull": "?>L",
    "vartype": "?>C",
    "nvl evl": "??>?",
    "iif": "L??>?",
    "icase": "L?|?*>?",
    "min max": "??|?*>?",
    "inlist": "??|?*>L",
    "between": "???>L",
    "deleted": "|C>L",
}


@dataclass(frozen=True)
class Signature:
    name: str
    parameters: str
    required: int
    repeats: bool
    result: FoxType | None

    def parameter(self, index: int) -> str:
        return self.parameters[min(index, len(self.parameters) - 1)]

    def check_count(self, given: int) -> None:
        most = len(self.parameters)
        if self.name in ("date", "datetime") and given in (1, 2):
            raise Refused(f"{self.name}() takes no arguments, or a year, a month and a day.")
        if given < self.required or (given > most and not self.repeats):
            if self.repeats:
                wanted = f"at least {self.required}"
            else:
                wanted = str(most or "no") if most == self.required else f"{self.required} to {most}"
            plural = "" if wanted in ("1", "at least 1") else "s"
            raise Refused(f"{self.name}() takes {wanted} argument{plural}, not {given}.")


def _read(name: str, declared: str) -> Signature:
    parameters, _, result = declared.partition(">")
    required = len(parameters.partition("|")[0])
    gives = None if result == "?" else FoxType(result)
    return Signature(name, re.sub(r"[|*]", "", parameters), required, "*" in parameters, gives)


SIGNATURES = {name: _read(name, declared) for names, declared in _DECLARED.items() for name in names.split()}


def signature(written: str) -> Signature:
    """The function with this name, or the only one that it abbreviates."""
    name = written.lower()
    if name in SIGNATURES:
        return SIGNATURES[name]
    longer = [full for full in SIGNATURES if len(name) >= SHORTEST_ABBREVIATION and full.startswith(name)]
    if not longer:
        raise Unknown("function", written, SIGNATURES)
    if len(longer) > 1:
        raise Refused(f'"{written}" could be {" or ".join(longer)}. Write more of the name.')
    return SIGNATURES[longer[0]]
