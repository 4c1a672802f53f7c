/* Reads buffers and images as a launch will find them. However the application fills them, by
 * writes, maps, copies or through a parent buffer, this sees the outcome. */
#include "layer.h"

static size_t image_size(Handle image, Count what)
{
    size_t size = 0;
    next.GetImageInfo(image, what, sizeof size, &size, NULL);
    return size ? size : 1;
}

void describe_memory(FILE *json, Transfer *transfer, Handle memory)
{
    Handle whole = NULL;
    size_t start = 0, *region = transfer->region;
    transfer->memory = memory;
    next.GetMemObjectInfo(memory, CL_MEM_TYPE, sizeof(Count), &transfer->type, NULL);
    next.GetMemObjectInfo(memory, CL_MEM_FLAGS, sizeof(Flags), &transfer->flags, NULL);
    if (transfer->type == CL_MEM_OBJECT_BUFFER) {
        next.GetMemObjectInfo(memory, CL_MEM_SIZE, sizeof(size_t), &transfer->blob.size, NULL);
        next.GetMemObjectInfo(memory, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof whole, &whole, NULL);
        next.GetMemObjectInfo(memory, CL_MEM_OFFSET, sizeof start, &start, NULL);
    } else {
        Count format[2] = {0};
        const Count type = transfer->type;
        next.GetImageInfo(memory, CL_IMAGE_FORMAT, sizeof format, format, NULL);
        region[0] = image_size(memory, CL_IMAGE_WIDTH);
        region[1] = image_size(memory, type == CL_MEM_OBJECT_IMAGE1D_ARRAY ? CL_IMAGE_ARRAY_SIZE
                                                                           : CL_IMAGE_HEIGHT);
        region[2] = image_size(memory, type == CL_MEM_OBJECT_IMAGE2D_ARRAY ? CL_IMAGE_ARRAY_SIZE
                                                                           : CL_IMAGE_DEPTH);
        transfer->blob.size =
            region[0] * region[1] * region[2] * image_size(memory, CL_IMAGE_ELEMENT_SIZE);
        fprintf(json, ", \"image\": {\"order\": %u, \"channel\": %u, \"sizes\": [%zu, %zu, %zu]}",
                format[0], format[1], region[0], region[1], region[2]);
    }
    fprintf(json, ", \"is_read_only\": %d", !!(transfer->flags & CL_MEM_READ_ONLY));
    fprintf(json, ", \"memory\": \"%p\", \"start\": %zu, \"bytes\": %zu", whole ? whole : memory,
            start, transfer->blob.size);
}

/* The host may be barred from reading it, but not from reading a copy. */
static Status read_a_copy(Transfer *transfer, Handle queue, Count waits, const Handle *wait_list)
{
    const size_t origin[3] = {0}, size = transfer->blob.size;
    Handle context = NULL, copying = NULL;
    Status status = 0;
    next.GetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof context, &context, NULL);
    const Handle copy = next.CreateBuffer(context, CL_MEM_READ_WRITE, size, NULL, &status);
    if (!copy)
        return status;
    status = transfer->type == CL_MEM_OBJECT_BUFFER
                 ? next.EnqueueCopyBuffer(queue, transfer->memory, copy, 0, 0, size, waits,
                                          wait_list, &copying)
                 : next.EnqueueCopyImageToBuffer(queue, transfer->memory, copy, origin,
                                                 transfer->region, 0, waits, wait_list, &copying);
    if (status == 0) {
        status = next.EnqueueReadBuffer(queue, copy, false, 0, size, transfer->blob.bytes, 1,
                                        &copying, &transfer->arrival);
        next.ReleaseEvent(copying);
    }
    next.ReleaseMemObject(copy);
    return status;
}

void start_transfer(Transfer *transfer, Handle queue, Count waits, const Handle *wait_list)
{
    const size_t origin[3] = {0};
    Blob *blob = &transfer->blob;
    transfer->arrival = NULL;
    if (!(blob->bytes = malloc(blob->size)))
        transfer->status = CL_INVALID_VALUE;
    else if (transfer->flags & (CL_MEM_HOST_NO_ACCESS | CL_MEM_HOST_WRITE_ONLY))
        transfer->status = read_a_copy(transfer, queue, waits, wait_list);
    else if (transfer->type == CL_MEM_OBJECT_BUFFER)
        transfer->status =
            next.EnqueueReadBuffer(queue, transfer->memory, false, 0, blob->size, blob->bytes,
                                   waits, wait_list, &transfer->arrival);
    else
        transfer->status =
            next.EnqueueReadImage(queue, transfer->memory, false, origin, transfer->region, 0, 0,
                                  blob->bytes, waits, wait_list, &transfer->arrival);
}

/* Whether the data has come. The caller frees it either way. */
bool finish_transfer(Transfer *transfer)
{
    if (!transfer->blob.bytes || transfer->status)
        return false;
    transfer->status = next.WaitForEvents(1, &transfer->arrival);
    next.ReleaseEvent(transfer->arrival);
    if (transfer->status == 0)
        name_blob(&transfer->blob);
    return transfer->status == 0;
}
