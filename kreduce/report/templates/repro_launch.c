{% if data | rejectattr("file") | list %}

static unsigned char *filled(size_t size, const void *pattern, size_t pattern_size)
{
    unsigned char *bytes = zeroed(size);
    for (size_t i = 0; pattern && i < size; i++)
        bytes[i] = ((const unsigned char *)pattern)[i % pattern_size];
    return bytes;
}
{% endif %}
{% if data | selectattr("file") | list %}

static unsigned char *from_file(const char *name, size_t size)
{
    unsigned char *bytes = zeroed(size);
    FILE *file = fopen(name, "rb");
    if (!file || fread(bytes, 1, size, file) != size) {
        printf("cannot read %s; run this in the folder that holds it\n", name);
        leave(CHILD_GAVE_UP);
    }
    fclose(file);
    return bytes;
}
{% endif %}
{% if "buffer" in kinds %}

/* Frees the data. */
static cl_mem new_buffer(cl_context context, size_t size, void *data)
{
    cl_int status;
    const cl_mem_flags flags = CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR;
    cl_mem buffer = clCreateBuffer(context, flags, size, data, &status);
    check(status, "clCreateBuffer");
    free(data);
    return buffer;
}
{% endif %}
{% if "image" in kinds %}

static const size_t origin[3] = {0, 0, 0};

/* Frees the data. An array's last size is its number of layers. */
static cl_mem new_image(cl_context context, cl_command_queue queue, cl_mem_object_type type,
                        cl_image_format format, const size_t sizes[3], size_t size, void *data)
{
    cl_int status;
    cl_image_desc shape;
    memset(&shape, 0, sizeof shape);
    shape.image_type = type;
    shape.image_width = sizes[0];
    shape.image_height = sizes[1];
    shape.image_depth = sizes[2];
    shape.image_array_size = sizes[type == CL_MEM_OBJECT_IMAGE1D_ARRAY ? 1 : 2];
    if (type == CL_MEM_OBJECT_IMAGE1D_BUFFER) {
        shape.buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, size, NULL, &status);
        check(status, "clCreateBuffer");
    }
    cl_mem image = clCreateImage(context, CL_MEM_READ_WRITE, &format, &shape, NULL, &status);
    check(status, "clCreateImage");
    check(clEnqueueWriteImage(queue, image, CL_TRUE, origin, sizes, 0, 0, data, 0, NULL, NULL),
          "clEnqueueWriteImage");
    free(data);
    return image;
}
{% endif %}
{% if outputs %}

/* Numbers that lie side by side in each element of a buffer. */
struct field {
    const char *buffer, *label;
    size_t elements, stride, offset, count;
    int is_vector;
    double relative, absolute; /* the error allowed */
};

enum { MOST_SHOWN = 10 };
static size_t wrong_values;
{% if outputs | selectattr("open") | list %}

/* Takes the marked bytes for right, since OpenCL leaves their values open. Frees the marks. */
static void leave_out(unsigned char *marks, size_t size, unsigned char *actual,
                      const unsigned char *expected)
{
    for (size_t i = 0; i < size; i++)
        actual[i] = marks[i] ? expected[i] : actual[i];
    free(marks);
}
{% endif %}
{% if is_lenient %}

static int is_close(double actual, double expected, const struct field *field)
{
    const double size = expected < 0 ? -expected : expected;
    const double error = actual < expected ? expected - actual : actual - expected;
    if (actual == expected || (isnan(actual) && isnan(expected)))
        return 1;
    return isfinite(expected) && error <= field->absolute + field->relative * size;
}
{% endif %}
{% if "half" in scalars %}

static double from_half(cl_half bits)
{
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double size = exponent ? (1024.0 + fraction) * (1L << (exponent - 1)) : fraction;
    size = exponent < 31 ? size / (1L << 24) : fraction ? NAN : INFINITY;
    return bits >> 15 ? -size : size;
}
{% endif %}
{% for scalar in scalars %}
{% set is_float = scalar in ("half", "float", "double") %}
{% set cast = "from_half" if scalar == "half" else "(double)" if is_float
              else "(unsigned long long)" if scalar[0] == "u" else "(long long)" %}
{% set shown = "%.17g" if scalar == "double" else "%.9g" if is_float
               else "%llu" if scalar[0] == "u" else "%lld" %}

static void compare_{{ scalar }}(const unsigned char *actual, const unsigned char *expected,
                    {{ " " * scalar | length }} struct field field)
{
    for (size_t i = 0; i < field.elements * field.count; i++) {
        cl_{{ scalar }} got, wanted;
        const size_t element = i / field.count, index = i % field.count;
        const size_t at = element * field.stride + field.offset + index * sizeof got;
        memcpy(&got, actual + at, sizeof got);
        memcpy(&wanted, expected + at, sizeof wanted);
{% if is_float %}
        const int is_right = is_close({{ cast }}(got), {{ cast }}(wanted), &field);
{% elif is_lenient %}
        const int is_right = got == wanted || (field.absolute > 0 && is_close(got, wanted, &field));
{% else %}
        const int is_right = got == wanted;
{% endif %}
        if (!is_right && wrong_values++ < MOST_SHOWN) {
            printf("%s[%zu]%s", field.buffer, element, field.label);
            if (field.count > 1)
                printf(field.is_vector ? ".s%zx" : "[%zu]", index);
            printf(": expected {{ shown }}, actual {{ shown }}\n", {{ cast }}(wanted), {{ cast }}(got));
        }
    }
}
{% endfor %}
{% endif %}

{% macro run(each) %}
{% set sizes, prefix = each.step.launch, each.prefix %}
    enter(RUNNING);
    check(clEnqueueNDRangeKernel(queue, {{ each.kernel }}, {{ sizes.global_size | length }}, {{ prefix ~ "global_offset" if sizes.offset else "NULL" }}, {{ prefix }}global_size, {{ prefix ~ "local_size" if sizes.local_size else "NULL" }}, 0, NULL,
                                 &event),
          "clEnqueueNDRangeKernel");
    check(clFinish(queue), "clFinish");
    check(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL),
          "clGetEventInfo");
    check(status, "the launch's event");
    check(clReleaseEvent(event), "clReleaseEvent");
{% endmacro %}
static void launch(cl_context context, cl_command_queue queue, cl_program program
                   {%- for _ in programs %}, cl_program program_{{ loop.index + 1 }}{% endfor %})
{
    cl_int status;
    cl_event event;
    enter(PREPARING);
{% for (program, name), variable in kernels.items() %}
    cl_kernel {{ variable }} = clCreateKernel(program{{ "_%d" % (programs.index(program) + 2) if program else "" }}, {{ "kernel_name" if loop.first else name | c_string }}, &status);
    check(status, "clCreateKernel");
{% endfor %}
{% if not kinds.intersection(["buffer", "image", "sampler"]) %}
    (void)context;
{% endif %}
{% for argument, variable, array in stored.values() %}
{% if loop.first %}

{% endif %}
{% set detail = argument.detail %}
{% if argument.kind == "buffer" %}
    cl_mem {{ variable }} = new_buffer(context, {{ array.size }}, {{ array.loaded }});
{% else %}
    const size_t sizes_{{ variable }}[3] = { {{- (detail.size + (1, 1))[:3] | join(", ") -}} };
    cl_mem {{ variable }} = new_image(
        context, queue, CL_MEM_OBJECT_{{ detail.type.removesuffix("_t").removesuffix("_depth") | upper }},
        (cl_image_format){CL_{{ detail.order }}, CL_{{ detail.channel }}}, sizes_{{ variable }},
        {{ array.size }}, {{ array.loaded }});
{% endif %}
{% endfor %}
{% if printed %}
    begin_collecting_text();
{% endif %}
{% for each in steps %}
{% if launch.steps %}

    /* Step {{ loop.index }} */
    enter(PREPARING);
{% endif %}
{% for argument, variable, array in each.parameters %}
{% set detail = argument.detail %}
{% if argument.kind == "value" or not each.kernel %}
    void *{{ variable }} = {{ array.loaded }};
{% elif argument.kind == "sampler" %}
    cl_sampler {{ variable }} = clCreateSampler(
        context, CL_{{ detail.normalized | upper }}, CL_ADDRESS_{{ detail.addressing }}, CL_FILTER_{{ detail.filter }}, &status);
    check(status, "clCreateSampler");
{% endif %}
{% endfor %}
{% for argument, variable, array in each.parameters %}
{% if each.kernel %}
{% set handle = stored[argument.detail].variable if argument.kind == "alias" else variable %}
{% set value = {"value": array.size ~ ", " ~ variable, "local": array.size ~ ", NULL",
                "null": "sizeof(cl_mem), NULL"}.get(argument.kind, "sizeof %s, &%s" % (handle, handle)) %}
    check(clSetKernelArg({{ each.kernel }}, {{ loop.index0 }}, {{ value }}), {{ ("argument " ~ argument.name) | c_string }});
{% elif stored[argument.name].argument.kind == "buffer" %}
    check(clEnqueueWriteBuffer(queue, {{ stored[argument.name].variable }}, CL_TRUE, {{ each.step.start }}, {{ array.size }}, {{ variable }}, 0, NULL, NULL),
          "clEnqueueWriteBuffer");
{% else %}
{% set handle = stored[argument.name].variable %}
    check(clEnqueueWriteImage(queue, {{ handle }}, CL_TRUE, origin, sizes_{{ handle }}, 0, 0, {{ variable }},
                              0, NULL, NULL),
          "clEnqueueWriteImage");
{% endif %}
{% endfor %}
{% if each.kernel and not launch.steps %}

{% endif %}
{% if each.kernel and each.step.launch.repeat > 1 %}
    for (int i = 0; i < {{ each.step.launch.repeat }}; i++) {
{{ run(each) | indent(4, first=true) }}    }
{% elif each.kernel %}
{{ run(each) -}}
{% endif %}
{% for argument, variable, array in each.parameters %}
{% if argument.kind == "value" or not each.kernel %}
    free({{ variable }});
{% elif argument.kind == "sampler" %}
    check(clReleaseSampler({{ variable }}), "clReleaseSampler");
{% endif %}
{% endfor %}
{% endfor %}

    enter(READING);
{% if printed %}
    const size_t wrong_pieces = wrong_text();
{% endif %}
{% for argument, variable, array in stored.values() %}
{% if loop.first %}
    unsigned char *actual{{ ", *expected" if outputs else "" }};
{% endif %}
    actual = zeroed({{ array.size }});
{% if argument.kind == "buffer" %}
    check(clEnqueueReadBuffer(queue, {{ variable }}, CL_TRUE, 0, {{ array.size }}, actual, 0, NULL, NULL),
          "clEnqueueReadBuffer");
{% else %}
    check(clEnqueueReadImage(queue, {{ variable }}, CL_TRUE, origin, sizes_{{ variable }}, 0, 0, actual,
                             0, NULL, NULL),
          "clEnqueueReadImage");
{% endif %}
{% for output in outputs if output.parameter.variable == variable %}
    expected = {{ output.expected.loaded }};
{% if output.open %}
    leave_out({{ output.open.loaded }}, {{ array.size }}, actual, expected);
{% endif %}
{% for field in output.fields %}
    compare_{{ field.scalar }}(actual, expected, (struct field){
        .buffer = {{ argument.name | c_string }}, .label = {{ field.label | c_string }}, .elements = {{ array.size // output.stride }}, .stride = {{ output.stride }},
        .offset = {{ field.offset }}, .count = {{ field.count_ }}{{ ", .is_vector = 1" if field.is_vector else "" }}
        {{- ", .relative = %r, .absolute = %r" % (field.relative, field.absolute) if field.relative or field.absolute else "" }}});
{% endfor %}
    free(expected);
{% endfor %}
    free(actual);
{% endfor %}
{% if outputs %}
    if (wrong_values) {
        printf("wrong values: %zu\n", wrong_values);
        leave(CHILD_SAW_IT);
    }
{% endif %}
{% if printed %}
    if (wrong_pieces)
        leave(CHILD_SAW_IT);
{% endif %}

{% for argument, variable, array in stored.values() %}
    check(clReleaseMemObject({{ variable }}), "clReleaseMemObject");
{% endfor %}
{% for variable in kernels.values() %}
    check(clReleaseKernel({{ variable }}), "clReleaseKernel");
{% endfor %}
}
