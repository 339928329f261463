import subprocess
import zlib

# With one thread and exact arithmetic, the bytes do not depend on the CPUs.
TO_MARKED_GIF = """
    -filter_complex_threads 1
    -filter_complex sws_flags=bicubic+bitexact+accurate_rnd;overlay=8:8,scale=160:-1
    -threads 1 -fflags +bitexact -f gif -
"""


def handler(event: dict[str, str], context: object) -> object:
    inputs = ["-i", event["clip"], "-i", event["mark"]]
    gif = subprocess.check_output(
        ["ffmpeg", "-nostdin", "-v", "error", *inputs, *TO_MARKED_GIF.split()]
    )
    return {"size": len(gif), "crc": zlib.crc32(gif)}
