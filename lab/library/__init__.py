"""The library's item types, validation and rules, shared by the server and the browser."""
