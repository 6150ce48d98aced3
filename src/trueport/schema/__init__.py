"""Operator schemas as plain data, in every spelling that real libraries use."""

from trueport.schema.model import Alias, Argument, Position, Schema, Type
from trueport.schema.parser import parse_schema
from trueport.schema.sources import read_schemas

__all__ = ["Alias", "Argument", "Position", "Schema", "Type", "parse_schema", "read_schemas"]
