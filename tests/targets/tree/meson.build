project('records', 'c', default_options: ['werror=true', 'warning_level=2'])
record = shared_library('record', 'lib/record.c', version: '1.2')
executable('whole', 'fuzz/whole.c', link_with: record, link_args: '-fsanitize=fuzzer')
