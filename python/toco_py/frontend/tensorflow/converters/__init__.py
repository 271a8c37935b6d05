"""The `Convert*Operator` functions, one file a family. Every file here is loaded into the converter map."""
