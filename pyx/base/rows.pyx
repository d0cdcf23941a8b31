"""The base of jobs that go through a cloud's points, which are float32 or float64."""


cdef const uint8_t[::1] bytes_of(array):
    if not array.flags.c_contiguous:
        raise ValueError("a C-ordered array is needed")
    return array.reshape(-1).view("u1")


cdef class RowJob(Job):
    cdef int read(self, points) except -1:
        self.memory, self.columns = bytes_of(points), points.shape[1]
        self.floats, self.doubles = NULL, NULL
        if len(points) and points.itemsize == 4:
            self.floats = <const float *>&self.memory[0]
        elif len(points):
            self.doubles = <const double *>&self.memory[0]
        return 0
