"""The types of cinn's C API, for ctypes."""

import ctypes
from ctypes import POINTER, Structure, c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint64, c_void_p

TO_DEVICE, TO_HOST = 0, 1


class CinnError(Exception):
    """The library refused a call."""


class DataType(Structure):
    _fields_ = (("code", ctypes.c_uint8), ("bits", ctypes.c_uint8), ("lanes", ctypes.c_uint16))


class Memory(Structure):
    _fields_ = (("kind", c_int32), ("ordinal", c_int32))


class TensorView(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", Memory),
        ("ndim", c_int32),
        ("dtype", DataType),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class TensorType(Structure):
    _fields_ = (("dtype", DataType), ("ndim", c_int32), ("shape", c_int64 * 16))


class DeviceInfo(Structure):
    _fields_ = (
        ("kind", c_char_p),
        ("name", c_char_p),
        ("note", c_char_p),
        ("memory", Memory),
        ("architecture", c_char_p),
        ("driver", c_char_p),
        ("driver_handle", c_void_p),
        ("driver_version", c_int),
        ("processors", c_int),
        ("memory_bytes", c_uint64),
        ("cache_bytes", c_uint64),
    )


class TypeChoice(Structure):
    _fields_ = (("name", c_char_p), ("dtype", DataType))


class LoadOptions(Structure):
    _fields_ = (("size", c_size_t), ("entry", c_char_p), ("types", POINTER(TypeChoice)), ("type_count", c_int))


class InputInfo(Structure):
    _fields_ = (("name", c_char_p),)  # its first field


class SymbolValue(Structure):
    _fields_ = (("name", c_char_p), ("value", c_int64))


class InputExample(Structure):
    _fields_ = (("type", TensorType), ("value", c_int64), ("index_limit", c_int64))
