uses = ['proto/base', 'proto/model']
libraries = [dependency('msgpack-c', 'msgpack'), dependency('libzstd')]
sources = files(
  'archive.c',
  'message.c',
  'profile-codec.c',
  'query-codec.c',
  'wire.c',
)
