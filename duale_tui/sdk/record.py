"""The base of every value that crosses the wire or is stored."""

from pydantic import BaseModel, ConfigDict, ValidationError


class Record(BaseModel):
    # Unknown fields are kept, since the wire gains them without notice. Validators are built on first use,
    # which keeps them out of start-up.
    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True, hide_input_in_errors=True)


def first_fault(error: ValidationError) -> str:
    """Return the first thing wrong, as one line that names the field."""
    fault = error.errors()[0]
    if fault["type"] == "value_error":
        return str(fault["ctx"]["error"])
    field = ".".join(map(str, fault["loc"]))
    return f"{field}: {fault['msg']}" if field else fault["msg"]
