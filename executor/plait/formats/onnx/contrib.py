"""The `com.microsoft` domain."""
