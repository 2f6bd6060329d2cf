uses = ['proto/base', 'proto/model']
sources = files('channel.c')
