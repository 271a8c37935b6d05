"""The TensorFlow operators that change a variable or a table, and so must run even if nothing reads them."""

SCATTERS = ("Update", "Add", "Sub", "Mul", "Div", "Min", "Max", "NdUpdate", "NdAdd", "NdSub", "NdMin", "NdMax")
REFERENCE_WRITES = frozenset(
    ["Assign", "AssignAdd", "AssignSub", "StridedSliceAssign", "CountUpTo", *(f"Scatter{kind}" for kind in SCATTERS)]
)
RESOURCE_WRITES = frozenset(
    ["AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp", "ResourceStridedSliceAssign"]
    + ["ResourceCountUpTo", *(f"ResourceScatter{kind}" for kind in SCATTERS)]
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
_UPDATE_RULES = (
    "GradientDescent", "Momentum", "KerasMomentum", "Adam", "AdamWithAmsgrad", "AdaMax", "Adadelta", "Adagrad",
    "AdagradV2", "AdagradDA", "RMSProp", "CenteredRMSProp", "Ftrl", "FtrlV2", "ProximalAdagrad",
    "ProximalGradientDescent", "AddSign", "PowerSign",
)  # fmt: skip
OPTIMIZERS = frozenset(
    f"{kind}Apply{rule}" for kind in ("", "Sparse", "Resource", "ResourceSparse") for rule in _UPDATE_RULES
)
EFFECTS = REFERENCE_WRITES | RESOURCE_WRITES | TABLE_INITIALIZERS | TABLE_WRITES | OPTIMIZERS

# These act outside the model. A file that is not written is lost data, so those operators are never dropped.
FILE_WRITES = frozenset(["Save", "SaveV2", "SaveSlices", "MergeV2Checkpoints", "WriteFile"])
FILE_READS = frozenset(["Restore", "RestoreV2", "RestoreSlice", "ReadFile"])
DROPPED_EFFECTS = r"Print(V2)?$|Write.*Summary|FlushSummaryWriter|(Eager)?PyFunc|Queue(Enqueue|Close)|.*Stage$"
