#pragma once

#define SAME(ours, theirs) _Static_assert((long long)(ours) == (long long)(theirs), #ours);
#define SAME_SIGNATURE(name, ...)                                                                  \
    _Static_assert(_Generic(&(name), unsigned (*)(__VA_ARGS__) : 1, default : 0), #name);
