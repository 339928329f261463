CFLAGS = -O2 -g -Wall -Wextra -Werror -fPIC -MMD
LIBRARY = bits.o crc32.o deflate.o gzip.o matches.o

squeeze: main.o libsqueeze.so
	$(CC) -o $@ main.o -L. -lsqueeze -Wl,-rpath,'$$ORIGIN'

libsqueeze.so: $(LIBRARY)
	$(CC) -shared -o $@ $^

-include $(wildcard *.d)
