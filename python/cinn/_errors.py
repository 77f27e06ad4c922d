"""One exception for each status of the C API."""


class Error(Exception):
    """Any failure that cinn reports."""


class InputError(Error, ValueError):
    """A file, an argument or an index is wrong."""


class UnsupportedError(Error):
    """cinn lacks an op, a type or a layout, or `strict` refuses a call."""


class OutOfMemoryError(Error, MemoryError):
    """The host or the device is out of memory. The call may be tried again."""


class DeviceError(Error):
    """The CUDA driver failed, or it or NVRTC is missing."""


class WouldCompileError(Error):
    """A call on a stream that is being captured would compile, allocate or wait. Nothing was launched."""


class InternalError(Error):
    """cinn is at fault."""


BY_STATUS = (Error, InputError, UnsupportedError, OutOfMemoryError, DeviceError, WouldCompileError, InternalError)

for _class in BY_STATUS:
    _class.__module__ = "cinn"
