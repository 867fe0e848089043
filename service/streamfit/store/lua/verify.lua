#!lua flags=no-writes
return holds_lease(ARGV[1]) and 1 or 0
