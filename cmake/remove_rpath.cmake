# Some compilers, such as conda's, add an RPATH to all that they link. A static glibc program that has one crashes at start.
file(RPATH_REMOVE FILE "${PROGRAM}")
# That rounds the file's time down to a second, which would make the next build link it again.
file(TOUCH_NOCREATE "${PROGRAM}")
