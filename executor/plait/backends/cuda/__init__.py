"""The CUDA back end. It is imported only once a GPU is asked for or found."""
