uses = ['proto/base', 'proto/model', 'daemon/base']
sources = files('channel.c', 'watch.c')
