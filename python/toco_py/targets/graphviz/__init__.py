"""GRAPHVIZ_DOT: a drawing of the model that would be written as TFLite."""
