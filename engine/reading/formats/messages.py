"""The few protocol buffers that are read, declared here so that their makers' packages need not be installed.

A parser skips the fields that it does not know, so only those that hold numbers are declared.
"""

from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto


def message_type(messages: Mapping[str, Mapping[str, tuple[int, str]]]) -> Any:
    """The class of the first message. A field has its number and its type, with [] after one that repeats."""
    schema = descriptor_pb2.FileDescriptorProto(name="schema.proto")
    for message, fields in messages.items():
        declared = schema.message_type.add(name=message)
        for name, (number, kind) in fields.items():
            label = _Field.LABEL_REPEATED if kind.endswith("[]") else _Field.LABEL_OPTIONAL
            field = declared.field.add(name=name, number=number, label=label)
            if (kind := kind.removesuffix("[]")) in messages:
                field.type, field.type_name = _Field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = _Field.Type.Value(f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(next(iter(messages))))
