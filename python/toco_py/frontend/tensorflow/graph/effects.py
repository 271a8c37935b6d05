"""The TensorFlow operators that change a variable or a table, and so must run even if nothing reads them."""

SCATTERS = ("Update", "Add", "Sub", "Mul", "Div", "Min", "Max", "NdUpdate", "NdAdd", "NdSub", "NdMin", "NdMax")
RESOURCE_WRITES = frozenset(
    ["AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp", "ResourceStridedSliceAssign"]
    + ["ResourceCountUpTo", "RngReadAndSkip", *(f"ResourceScatter{kind}" for kind in SCATTERS)]
)
TABLE_INITIALIZERS = frozenset(
    [
        op + version
        for op in ("InitializeTable", "InitializeTableFromTextFile", "LookupTableImport")
        for version in ("", "V2")
    ]
    + ["InitializeTableFromDataset"]
)
TABLE_WRITES = frozenset(["LookupTableInsert", "LookupTableInsertV2", "LookupTableRemoveV2"])
# For each rule of an optimiser, the number of variables that it updates.
_UPDATE_RULES = {
    "GradientDescent": 1, "Momentum": 2, "KerasMomentum": 2, "Adam": 3, "AdamWithAmsgrad": 4, "AdaMax": 3,
    "Adadelta": 3, "Adagrad": 2, "AdagradV2": 2, "AdagradDA": 3, "RMSProp": 3, "CenteredRMSProp": 4, "Ftrl": 3,
    "FtrlV2": 3, "ProximalAdagrad": 2, "ProximalGradientDescent": 1, "AddSign": 2, "PowerSign": 2,
}  # fmt: skip
OPTIMIZERS = frozenset(
    f"{kind}Apply{rule}" for kind in ("", "Sparse", "Resource", "ResourceSparse") for rule in _UPDATE_RULES
)
REFERENCE_WRITES = frozenset(
    ["Assign", "AssignAdd", "AssignSub", "StridedSliceAssign", "CountUpTo", *(f"Scatter{kind}" for kind in SCATTERS)]
    + [op for op in OPTIMIZERS if not op.startswith("Resource")]
)
EFFECTS = REFERENCE_WRITES | RESOURCE_WRITES | TABLE_INITIALIZERS | TABLE_WRITES | OPTIMIZERS

# These act outside the model. A file that is not written is lost data, so those operators are never dropped.
FILE_WRITES = frozenset(["Save", "SaveV2", "SaveSlices", "MergeV2Checkpoints", "WriteFile"])
FILE_READS = frozenset(["Restore", "RestoreV2", "RestoreSlice", "ReadFile"])
DROPPED_EFFECTS = r"Print(V2)?$|Write.*Summary|FlushSummaryWriter|(Eager)?PyFunc|Queue(Enqueue|Close)|.*Stage$"


def written_count(op: str) -> int:
    """How many of its first inputs an operator that writes to variables changes."""
    return _UPDATE_RULES[op.partition("Apply")[2]] if op in OPTIMIZERS else 1
