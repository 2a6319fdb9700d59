from collections.abc import Iterable


class Error(RuntimeError):
    """A request failed. `code` is one of the protocol's, such as "invalid_argument".

    A daemon that is absent or dies gives "unavailable", and never an OSError: programs take an
    OSError from a model to mean that its file is damaged, and some delete it.

    `missing_files` has the locations of the external data that a model's bytes came without.
    """

    def __init__(self, code: str, message: str, missing_files: Iterable[str] = ()) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.missing_files = list(missing_files)

    def __str__(self) -> str:
        return f"{self.message} ({self.code})"
