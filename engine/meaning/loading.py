"""The one way to the model. Whatever keeps it from loading becomes one clear error."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from engine.config import Config
from engine.errors import PardosaError
from engine.meaning import model_files

if TYPE_CHECKING:
    from engine.meaning.encoder import Encoder

_LONGEST_CAUSE = 300


class ModelError(PardosaError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"Search by meaning is off, and search by words goes on: {cause}")


def load_encoder(config: Config, say: Callable[[str], None]) -> "Encoder":
    name = config.pardosa_semantic_model
    try:
        import faiss  # noqa: F401

        from engine.meaning.encoder import Encoder

        return Encoder(model_files.find(name, say))
    except ImportError as error:
        raise ModelError(
            f"{error.name or error} is missing. Install it with: pip install '/path/to/clone[semantic]'"
        ) from None
    except Exception as error:  # The runtime's and the tokenizer's faults share no narrower class.
        raise ModelError(f"cannot load the model {name} (PARDOSA_SEMANTIC_MODEL): {_cause(error)}") from None


def _cause(error: Exception) -> str:
    if status := getattr(getattr(error, "response", None), "status_code", None):
        return f"it is not a folder, and Hugging Face answered {status}"
    if type(error).__module__.startswith("httpx"):
        return f"cannot reach Hugging Face ({error})"
    return " ".join(str(error).split())[:_LONGEST_CAUSE]
