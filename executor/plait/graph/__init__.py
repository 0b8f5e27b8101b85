"""Programs, graphs, types and symbolic dims."""
