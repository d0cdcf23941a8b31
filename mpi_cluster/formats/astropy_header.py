"""The YAML in which astropy describes a table's columns: in ECSV, Parquet and HDF5 alike."""

from typing import Any

import numpy as np
import yaml


def with_columns(header: str, added: np.dtype[Any]) -> str:
    """Add columns to a header. Editing YAML nodes spares us understanding astropy's tags."""
    root: Any = yaml.compose(header, yaml.SafeLoader)
    columns = _member(root, "datatype").value
    places = {_member(each, "name").value: place for place, each in enumerate(columns)}
    for name in added.names or ():
        entry = {"name": name, "datatype": added[name].name}
        text = yaml.safe_dump(entry, default_flow_style=True, sort_keys=False)
        place = places.get(name, len(columns))
        columns[place : place + 1] = [yaml.compose(text, yaml.SafeLoader)]
    if classes := _member(_member(root, "meta"), "__serialized_columns__"):  # of replaced columns
        classes.value = [pair for pair in classes.value if pair[0].value not in (added.names or ())]
    edited: str = yaml.serialize(root, Dumper=yaml.SafeDumper, width=1 << 30)
    return edited


def _member(node: Any, key: str) -> Any:
    """The value of a key in a mapping, or in an ordered one, which is a list of mappings."""
    mappings = node.value if isinstance(node, yaml.SequenceNode) else [node]
    pairs = (pair for it in mappings if isinstance(it, yaml.MappingNode) for pair in it.value)
    return next((value for name, value in pairs if name.value == key), None)
