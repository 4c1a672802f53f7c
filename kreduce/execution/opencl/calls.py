"""Makes the OpenCL calls. It runs only inside a worker, since any call may hang or crash."""

import ctypes
import os
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice, starmap
from pathlib import Path
from typing import Any

import pyopencl as cl
import pyopencl.invoker  # Otherwise each forked run would import it for its first kernel.

from kreduce import system
from kreduce.execution import protocol
from kreduce.execution.driver_messages import LAUNCH_MARK
from kreduce.execution.opencl.launch_phases import LaunchPhases
from kreduce.execution.protocol import (
    Device,
    Ending,
    Job,
    JobArgument,
    JobCall,
    JobLaunch,
    Message,
    Phase,
)

Say = Callable[[Message], None]
Kernels = dict[tuple[int, str], cl.Kernel]  # by program and name

_LEAST_COMPILE_SECONDS = 0.002  # of CPU time; to enqueue a launch and no more takes a fiftieth
# Each query has its extension, its number, and the size of its answer.
_UUID = "cl_khr_device_uuid", 0x106A, 16
_PCI_ADDRESS = "cl_khr_pci_bus_info", 0x410F, 16
_PCI_DEVICE_IDS = (
    ("cl_intel_device_attribute_query", 0x4251, 4),
    ("cl_amd_device_attribute_query", 0x4034, 4),
)
_MOST_PCI_VENDOR = 0xFFFF  # Khronos gives higher ids to vendors that have none on the PCI bus.


def list_devices() -> list[tuple[Device, cl.Device]]:
    """Returns each device's description, with its handle."""
    listed = []
    for platform in _or_empty(cl.get_platforms):
        handles = _or_empty(platform.get_devices)
        described = [_described(platform, handle) for handle in handles]
        for index, (device, handle) in enumerate(zip(described, handles, strict=True)):
            # Devices that nothing else tells apart go by their order, as long as all are there.
            order = f"{described[: index + 1].count(device)} of {described.count(device)}"
            listed.append((replace(device, instance=f"{device.instance} {order}".strip()), handle))
    return listed


def _described(platform: cl.Platform, device: cl.Device) -> Device:
    version = device.driver_version.strip()
    described = device.name.strip(), platform.name.strip(), version, _kind(device), _uid(device)
    has_denormals = bool(device.single_fp_config & cl.device_fp_config.DENORM)
    return Device(
        *described,
        has_denormals=has_denormals,
        platform_version=" ".join(platform.version.split()),
        pci_id=_pci_id(device) if _kind(device) == "GPU" else "",
    )


def _info(device: cl.Device, extension: str, name: int, size: int) -> bytes:
    """Returns the answer to an extension's query, or nothing if the driver gives none."""
    query = system.opencl_library(cl._cl.__file__).clGetDeviceInfo
    value = ctypes.create_string_buffer(size)
    terms = ctypes.c_void_p(device.int_ptr), name, ctypes.c_size_t(size), value, None
    return value.raw if extension in device.extensions.split() and query(*terms) == 0 else b""


def _uid(device: cl.Device) -> str:
    """Returns the device's UUID or PCI address in hexadecimal, if its driver tells either."""
    return (_info(device, *_UUID) or _info(device, *_PCI_ADDRESS)).hex()


def _pci_id(device: cl.Device) -> str:
    """Returns a GPU's vendor and device ids, or as much of them as can be found out."""
    number = ""
    if address := _info(device, *_PCI_ADDRESS):
        slot = "{:04x}:{:02x}:{:02x}.{:x}".format(*struct.unpack("4I", address))
        with suppress(OSError):
            number = Path("/sys/bus/pci/devices", slot, "device").read_text("ascii").strip()[2:]
    for query in _PCI_DEVICE_IDS:
        if value := _info(device, *query):
            number = f"{struct.unpack('I', value)[0]:04x}"
    is_on_the_bus = 0 < device.vendor_id <= _MOST_PCI_VENDOR
    return f"{device.vendor_id:04x}:{number or '????'}" * is_on_the_bus


def _or_empty(query: Callable[[], Any]) -> list[Any]:
    try:
        return list(query())
    except cl.Error:  # OpenCL reports an empty list as an error.
        return []


def _kind(device: cl.Device) -> str:
    kinds: dict[int, str] = {cl.device_type.GPU: "GPU", cl.device_type.CPU: "CPU"}
    return kinds.get(device.type & ~cl.device_type.DEFAULT, "other")


def _data_of(argument: JobArgument) -> bytes:
    return Path(argument["file"]).read_bytes()


def _whole_of(image: JobArgument) -> dict[str, Any]:
    """Returns the origin and the region that cover the whole image."""
    size = image["detail"]["size"]
    return {"origin": (0,) * len(size), "region": tuple(size)}


def _include_flag(index: int, folder: str) -> str:
    """Returns the -I flag. It uses the folder's link if it can, since drivers differ on quotes."""
    link = Path(protocol.include_link(index)).absolute()
    path = str(link) if link.exists() else folder
    return f'-I"{path}"' if " " in path else f"-I{path}"


def warm_up(device: cl.Device) -> None:
    """Builds a program once, so that no forked process pays for the compiler's first use."""
    with suppress(cl.Error):  # The first job then reports it.
        program = cl._cl._Program(cl.Context([device]), "kernel void k(global int *o) { *o = 1; }")
        program._build(b"-cl-opt-disable")
        cl.Kernel(program, "k")


class _CallFailedError(Exception):
    """OpenCL failed where pyopencl raises nothing. The arguments are the origin and the status."""


class _UnfitError(Exception):
    """The launch asks for more than the device says it has."""


def _error(origin: str, status: int) -> Message:
    name = cl.status_code.to_string(status, "%d")  # type: ignore[operator]
    return {"ending": Ending.ERROR, "code": f"{origin}: {name}", "status": status}


class DeviceContext:
    """Runs jobs on one device. Its context is made at the first job and kept."""

    def __init__(self, device: cl.Device, say: Say) -> None:
        self._device = device
        self._say = say
        self._opencl = system.opencl_library(cl._cl.__file__)
        self._phases = LaunchPhases(self._opencl, say)
        # This keeps the known-good kernel's and the last candidate's builds, by source and options.
        self._built: dict[tuple[str, ...], list[Any]] = {}
        self._runs_when_enqueued = False  # whether the driver has been seen to run a kernel so

    @cached_property
    def _context(self) -> cl.Context:
        """The context is kept here, since on some drivers a queue does not keep it usable."""
        return cl.Context([self._device])

    @cached_property
    def _queue(self) -> cl.CommandQueue:
        return cl.CommandQueue(self._context)

    def run(self, job: Job) -> Message:
        """Builds and launches the job, and returns the message that says how it ended."""
        try:
            kernels = self._build(job)
            if job["launch"]:
                self._launch(kernels, job["launch"])
        except cl.Error as error:
            return _error(str(error.routine), error.code)
        except _CallFailedError as error:
            return _error(*error.args)
        except _UnfitError as error:
            return {"ending": Ending.ERROR, "code": str(error)}
        except OSError as error:
            return {"ending": Ending.UNWRITABLE, "code": str(error.strerror)}
        return {"ending": Ending.DONE}

    def _build(self, job: Job) -> Kernels:
        key = job["source"], *job["options"]
        programs = self._built.get(key) if job["reuses_build"] else None
        if programs is None:
            programs = [self._program(job, options) for options in job["options"]]
            self._built = {**dict(islice(self._built.items(), 1)), key: programs}
        if job["wants_binary"]:
            binaries = programs[0].get_info(cl.program_info.BINARIES)
            Path(protocol.BINARY_FILE).write_bytes(binaries[0])
        steps = job["launch"]["steps"] if job["launch"] else []
        called = ((step["program"], step["kernel"]) for step in steps if "kernel" in step)
        wanted = dict.fromkeys([(0, job["kernel"]), *called])
        return {(index, name): cl.Kernel(programs[index], name) for index, name in wanted}

    def _program(self, job: Job, own_options: str) -> Any:
        # The bare program object is used, since pyopencl's wrapper adds its own options and cache.
        program = cl._cl._Program(self._context, job["source"])
        options = " ".join([own_options, *starmap(_include_flag, enumerate(job["include_dirs"]))])
        self._say({"phase": Phase.BUILD})
        try:
            program._build(options.encode())
        finally:
            Path(protocol.LOG_FILE).write_bytes(self._log_of(program))
        return program

    def _log_of(self, program: Any) -> bytes:
        try:
            return str(program.get_build_info(self._device, cl.program_build_info.LOG)).encode()
        except UnicodeDecodeError as error:  # pyopencl insists on UTF-8, but drivers do not.
            return error.object

    def _launch(self, kernels: Kernels, launch: JobLaunch) -> None:
        self._say({"phase": Phase.QUEUED})
        shapes = {each["name"]: each for each in launch["buffers"]}
        stored = {name: self._value(each) for name, each in shapes.items()}
        system.flush_c_streams()
        os.write(1, LAUNCH_MARK)
        for step in launch["steps"]:
            self._say({"phase": Phase.QUEUED})
            if "kernel" in step:
                self._call(kernels[step["program"], step["kernel"]], step, stored)
            else:
                name = step["content"]["name"]
                self._write(stored[name], shapes[name], _data_of(step["content"]), step["start"])
        self._say({"phase": Phase.READ})
        for index, (name, shape) in enumerate(shapes.items()):
            content = bytearray(shape["size"])
            if shape["kind"] == "buffer":
                cl.enqueue_copy(self._queue, content, stored[name])
            else:
                cl._cl._enqueue_read_image(
                    self._queue, stored[name], hostbuf=content, **_whole_of(shape)
                )
            Path(protocol.output_file(index)).write_bytes(content)

    def _call(self, kernel: cl.Kernel, call: JobCall, stored: dict[str, Any]) -> None:
        values = [
            stored[each["detail"]] if each["kind"] == "alias" else self._value(each)
            for each in call["arguments"]
        ]
        for index, value in enumerate(values):
            if value is None:  # set_arg takes None only from pyopencl 2026.1.5 on.
                kernel._set_arg_null(index)  # type: ignore[attr-defined]
            else:
                kernel.set_arg(index, value)
        needed = kernel.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, self._device)
        if needed > self._device.local_mem_size:  # Drivers would abort, or report a crash.
            raise _UnfitError(f"the launch: {protocol.TOO_MUCH_LOCAL_MEMORY}")
        for _ in range(call["repeat"]):
            self._say({"phase": Phase.QUEUED})
            launch = self._launch_on_a_cpu if _kind(self._device) == "CPU" else self._launch_once
            event = launch(kernel, call)
            if (status := event.command_execution_status) < 0:
                raise _CallFailedError("the launch's event", status)

    def _write(self, target: Any, shape: JobArgument, data: bytes, start: int = 0) -> None:
        if shape["kind"] != "buffer":
            cl._cl._enqueue_write_image(self._queue, target, hostbuf=data, **_whole_of(shape))
        elif self._device.platform.name == protocol.OCLGRIND:
            # After a write to part of a buffer, Oclgrind takes the rest for uninitialised.
            whole = bytearray(shape["size"])
            cl.enqueue_copy(self._queue, whole, target)
            whole[start : start + len(data)] = data
            cl.enqueue_copy(self._queue, target, whole)
        else:
            cl.enqueue_copy(self._queue, target, data, dst_offset=start)

    def _value(self, argument: JobArgument) -> Any:
        """Creates what `set_arg` takes for the argument. None stands for a null pointer."""
        detail = argument["detail"]
        match argument["kind"]:
            case "local":
                return cl.LocalMemory(argument["size"])
            case "value":
                return _data_of(argument)
            case "buffer":
                flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
                return cl.Buffer(self._context, flags, hostbuf=_data_of(argument))
            case "image":
                return self._image(argument)
            case "sampler":
                addressing = getattr(cl.addressing_mode, detail["addressing"])
                filter_ = getattr(cl.filter_mode, detail["filter"])
                return cl.Sampler(self._context, detail["normalized"], addressing, filter_)
        return None

    def _image(self, argument: JobArgument) -> cl.Image:
        context = self._context
        detail = argument["detail"]
        flags = cl.mem_flags.READ_WRITE
        order = getattr(cl.channel_order, detail["order"])
        format_ = cl.ImageFormat(order, getattr(cl.channel_type, detail["channel"]))
        store = cl.Buffer(context, flags, argument["size"]) if "buffer" in detail["type"] else None
        # Images are made and copied by hand, since pyopencl's shortcuts mishandle 1D images.
        descriptor = cl.ImageDescriptor()
        name = detail["type"].removesuffix("_t").removesuffix("_depth").upper()
        descriptor.image_type = getattr(cl.mem_object_type, name)
        descriptor.shape = tuple(detail["size"])
        descriptor.pitches = (0, 0)
        descriptor.array_size = detail["size"][-1] if "array" in detail["type"] else 0
        descriptor.num_mip_levels = descriptor.num_samples = 0
        descriptor.buffer = store
        image = cl.Image.__new__(cl.Image)
        cl.Image._custom_init(image, context, flags, format_, descriptor, None)
        # COPY_HOST_PTR is avoided, since Oclgrind takes an image made with it for uninitialised.
        self._write(image, argument, _data_of(argument))
        return image

    def _enqueue(self, kernel: cl.Kernel, call: JobCall) -> cl.Event:
        """Enqueues the kernel through ctypes.

        Some drivers run the kernel in this call, and pyopencl's would stop all other threads.
        """
        sizes = call["offset"], call["global_size"], call["local_size"]
        arrays = [each and (ctypes.c_size_t * len(each))(*each) for each in sizes]
        handles = ctypes.c_void_p(self._queue.int_ptr), ctypes.c_void_p(kernel.int_ptr)
        event = ctypes.c_void_p()
        status = self._opencl.clEnqueueNDRangeKernel(
            *handles, len(call["global_size"]), *arrays, 0, None, ctypes.byref(event)
        )
        if status or not event.value:
            raise _CallFailedError("clEnqueueNDRangeKernel", status)
        return cl.Event.from_int_ptr(event.value, retain=False)

    def _launch_once(self, kernel: cl.Kernel, call: JobCall) -> cl.Event:
        event = self._enqueue(kernel, call)
        # This is said before the flush, since Oclgrind runs the kernel in it.
        self._say({"phase": Phase.RUNNING})
        self._queue.flush()
        self._queue.finish()
        return event

    def _launch_on_a_cpu(self, kernel: cl.Kernel, call: JobCall) -> cl.Event:
        with self._phases.following(self._runs_when_enqueued):
            start = time.thread_time()
            event = self._enqueue(kernel, call)
            if time.thread_time() - start > _LEAST_COMPILE_SECONDS:
                self._runs_when_enqueued |= event.command_execution_status == 0
            self._phases.enqueued(event.int_ptr)
            self._queue.finish()
        return event
