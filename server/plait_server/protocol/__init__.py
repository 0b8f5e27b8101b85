"""The messages of the Open Inference Protocol (V2), apart from any transport."""
