"""A Mac's facts, from `sysctl`."""

from orchestrator.schema.inventory import Cache, DeviceFacts

# Under the names that Linux gives them, so that the rest of orch knows one set.
_FEATURES = {
    "hw.optional.neon": "asimd",
    "hw.optional.arm.FEAT_FP16": "asimdhp",
    "hw.optional.arm.FEAT_DotProd": "asimddp",
    "hw.optional.arm.FEAT_FHM": "asimdfhm",
    "hw.optional.arm.FEAT_I8MM": "i8mm",
    "hw.optional.arm.FEAT_BF16": "bf16",
    "hw.optional.arm.FEAT_SME": "sme",
    "hw.optional.arm.FEAT_SME2": "sme2",
    "hw.optional.arm.FEAT_SME_F64F64": "smef64f64",
    "hw.optional.arm.FEAT_SME_I16I64": "smei16i64",
    "hw.optional.neon_fp16": "fphp",
    "hw.optional.arm.FEAT_RDM": "asimdrdm",
    "hw.optional.arm.FEAT_FCMA": "fcma",
    "hw.optional.arm.FEAT_AES": "aes",
    "hw.optional.arm.FEAT_PMULL": "pmull",
    "hw.optional.arm.FEAT_SHA256": "sha2",
    "hw.optional.arm.FEAT_SHA3": "sha3",
    "hw.optional.arm.FEAT_LSE": "atomics",
    "hw.optional.armv8_crc32": "crc32",
    "hw.optional.sse4_2": "sse4_2",
    "hw.optional.fma": "fma",
    "hw.optional.avx2_0": "avx2",
}


def macos_facts(sections: dict[str, str]) -> DeviceFacts:
    pairs = (line.partition(":") for line in sections["sysctl"].splitlines())
    sysctl = {key: value.strip() for key, _, value in pairs}

    def number(*keys: str) -> int | None:
        return next((int(sysctl[key]) for key in keys if sysctl.get(key, "").isdigit()), None)

    # Level 0 is the fast cores whatever its name. Plain hw.l1dcachesize is the slow cores'.
    tier = "hw.perflevel0" if "hw.nperflevels" in sysctl else "hw"
    cores = number("hw.logicalcpu", "hw.ncpu") or 1
    caches = [
        Cache(level=level, size_bytes=size, shared_by=number(f"{tier}.cpusperl{level}") or 1)
        for level, key in enumerate(("l1dcachesize", "l2cachesize", "l3cachesize"), start=1)
        if (size := number(f"{tier}.{key}"))
    ]
    fast = tuple(range(number(f"{tier}.logicalcpu", f"{tier}.physicalcpu") or cores))
    # Under Rosetta, uname says x86_64.
    is_arm = sections["machine"] == "arm64" or sysctl.get("hw.optional.arm64") == "1"
    return DeviceFacts(
        os="macos",
        os_release=sections["release"],
        arch="aarch64" if is_arm else sections["machine"],
        word_bits=64,
        hostname=sections["hostname"],
        model=sysctl.get("hw.model") or None,
        cpu_name=sysctl["machdep.cpu.brand_string"],
        cpu_features=tuple(name for key, name in _FEATURES.items() if sysctl.get(key) == "1"),
        cores=cores,
        fast_cores=fast,
        like_cores=fast,
        caches=tuple(caches),
        memory_bytes=number("hw.memsize", "hw.memsize_usable"),
        page_bytes=number("hw.pagesize"),
    )
