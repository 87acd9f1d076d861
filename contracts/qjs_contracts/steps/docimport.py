"""The step that files incoming documents under their accounts."""

from collections.abc import Iterator

from pydantic import Field, field_validator

from qjs_contracts.fields import Strict
from qjs_contracts.file_names import FileName
from qjs_contracts.steps.settings import MayFindNothing, Use
from qjs_contracts.steps.transfers import SETTLE, MostFiles, Settle


class Docimport(Strict):
    """What `do Docimport with "CODE"` does for a code."""

    files: FileName = Field(description="The documents, in a named folder, with * and ?.")
    named: str | None = Field(
        None,
        max_length=200,
        description="Where a name has its account, as in `{account}_*.pdf`. By default, its first letters and digits.",
    )
    note: str = Field("Document filed: {file}", description="Added to the account. Empty for no note.")
    archive: FileName | None = Field(None, description="Where filed documents go. By default, `filed` beside them.")
    delete: bool = Field(False, description="Removes filed documents from the folder, in place of an archive.")
    set_aside: FileName | None = Field(
        None, description="Where documents with no account go. By default, `set-aside` beside them."
    )
    max_files: MostFiles = 1000
    settle: Settle = SETTLE

    @field_validator("named")
    @classmethod
    def _has_one_account(cls, named: str) -> str:
        if named.count("{account}") != 1:
            raise ValueError("this needs {account} once, as in {account}_*.pdf")
        if "*{account}" in named or "{account}*" in named:
            raise ValueError("a * beside {account} leaves open where the account ends. Put a sign between them")
        return named

    def uses(self) -> Iterator[Use]:
        return (("folders", name) for name in (self.files, self.archive, self.set_aside))


class DocimportStep(MayFindNothing):
    """Files documents under their accounts. `do Docimport` stands for this."""

    docimport: str = Field(min_length=1, description="An entry under `docimports`.")

    def uses(self) -> Iterator[Use]:
        yield "docimports", self.docimport

    @property
    def opens_accounts(self) -> bool:
        return True
