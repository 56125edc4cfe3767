"""The rarer codes of CANN's runtime, which PyTorch programs seldom cause themselves."""

from npu_notebook.catalog.errors.known_error import BLOCKING, CANN, DOCTOR, PLOG, SET_ENV, TORCH_NPU, KnownError, Rank

ERRORS = (
    KnownError(
        "runtime-init",
        Rank.FAILURE,
        "CANN's runtime was started or stopped in the wrong order, likely by a second library that also uses it.",
        "Let one library start the runtime: do not mix `acl.init` or `acl.finalize` with torch_npu in one process.",
        codes={"100001": "it is not started", "100002": "it was started twice", "100037": "it was stopped twice"},
        sources=(TORCH_NPU,),
    ),
    KnownError(
        "runtime-unsupported",
        Rank.FAILURE,
        "This chip, driver or CANN does not support a feature that was used.",
        f"Turn the feature off (expandable segments and graph capture are common ones), or upgrade. {PLOG}",
        codes=dict.fromkeys(
            ("200001", "200006", "207000", "507009", "EE1005", "EE1006", "EE1016", "EH0006", "EH0011", "EL0014"), ""
        ),
        sources=(TORCH_NPU, CANN),
    ),
    KnownError(
        "runtime-variable",
        Rank.CAUSE,
        "One of CANN's environment variables has a value that it cannot use. The message names it.",
        f"Unset or correct that variable, then `{SET_ENV}` in a new shell.",
        codes=dict.fromkeys(("E20002", "E40001", "EE2002"), ""),
        sources=(CANN,),
    ),
    KnownError(
        "runtime-file",
        Rank.FAILURE,
        "CANN could not use one of its files.",
        f"Check free disk space, and that this user can read CANN's folder and write the working folder. {PLOG}",
        codes={
            **dict.fromkeys(("100003", "107009"), "a file could not be opened"),
            **dict.fromkeys(("100004", "107010"), "a file could not be written"),
            **dict.fromkeys(("100005", "100006", "100007", "100008"), "a file's content is invalid"),
            **dict.fromkeys(("E21001", "E21002", "E40003", "E40023", "EE1014", "EH0003", "EH0004"), ""),
            "300000": "storage is full",
        },
        sources=(TORCH_NPU,),
    ),
    KnownError(
        "offline-model",
        Rank.FAILURE,
        "An offline (.om) model or operator does not match its inputs, this chip or this CANN.",
        "Check the inputs against the model, and convert it again with this CANN's `atc` for this chip.",
        codes={
            **dict.fromkeys(map(str, range(100011, 100017)), "the model could not be loaded"),
            **dict.fromkeys(("100017", "100018"), "the model's inputs or outputs differ"),
            "100019": "the model does not take dynamic shapes",
            **dict.fromkeys(map(str, range(100020, 100024)), "an operator's type, tensors or attributes differ"),
            "100025": "an operator could not be loaded",
            "100027": "a tensor's format differs",
            "100038": "the model has no static image preprocessing (AIPP)",
            "148052": "the JPEG decoder does not take this image's encoding",
        },
        sources=(TORCH_NPU,),
    ),
    KnownError(
        "profiler-or-dump",
        Rank.FAILURE,
        "CANN's profiler or data dump is set up wrongly, or is already running.",
        "Run one profiler or dump at a time, and check its options and output folder.",
        codes={
            **dict.fromkeys(("100009", "100044", "100045", "507019"), "a dump failed"),
            **dict.fromkeys(
                ("100010", "100042", "100043", "148046", "148047", "200007", "500005", "507021"), "profiling failed"
            ),
        },
        sources=(TORCH_NPU,),
    ),
    KnownError(
        "runtime-misuse",
        Rank.SYMPTOM,
        "CANN's runtime was called with an invalid argument or in the wrong order, likely by an extension, "
        "or with a stream, event or tensor that was already freed.",
        f"{BLOCKING} {PLOG}",
        codes={
            **dict.fromkeys(("100000", "107000", "148048"), "an argument is invalid"),
            **dict.fromkeys(("EE1001", "EE1003", "EE1004", "EE1011", "EE1012", "EE1017", "EE1018", "EE1020"), ""),
            **dict.fromkeys(("EH0001", "EH0002", "EH0005", "EH0007", "EH0008", "EH0009", "EH0012", "EH0013"), ""),
            **dict.fromkeys(("100028", "100029", "507027"), "a kernel is not registered"),
            **dict.fromkeys(("100030", "100031", "507028"), "a kernel was registered twice"),
            **dict.fromkeys(
                ("100033", "100034", "100035", "100036", "107011", "107012", "107015"),
                "a callback is not set up or did not come",
            ),
            **dict.fromkeys(("100040", "100041", "107013", "107014"), "a compute group is not set up"),
            **dict.fromkeys(("107006", "107007"), "an event has no valid time; record it with enable_timing=True"),
            **dict.fromkeys(("107008", "200003"), "an address is not aligned"),
            **dict.fromkeys(("107016", "107018"), "the kind of memory is wrong"),
            **dict.fromkeys(("107005", "107017", "200004", "200005"), "a handle is stale or belongs elsewhere"),
            **dict.fromkeys(
                ("100032", "148051", "207012", "207013", "207014", "207015", "507051", "507052"),
                "a data queue or channel failed",
            ),
            **dict.fromkeys(("507038", "507039", "507040", "507041"), "the die mode or die id is wrong"),
        },
        sources=(TORCH_NPU,),
    ),
    KnownError(
        "runtime-internal",
        Rank.VAGUE,
        "CANN's runtime failed internally, often after an earlier error.",
        f"At start-up, a Python package that CANN needs is often missing: run {DOCTOR}. "
        f"Otherwise look for an earlier error. {PLOG}",
        codes={
            **dict.fromkeys(("500000", "500001", "500003", "507000", "EE9999", "EH9999", "E39999", "EL9999"), ""),
            **dict.fromkeys(("207002", "507007"), "memory or a context could not be released"),
            **dict.fromkeys(("507003", "507004", "507005", "507006"), "a stream or event is not in the state expected"),
            **dict.fromkeys(("507012", "507020", "507022"), "a part of the device did not answer"),
            **dict.fromkeys(("107022", "107023", "507023", "507024"), "the work was aborted or unloaded"),
            **dict.fromkeys(("507025", "507026", "507029", "507030"), "a debugging facility failed"),
        },
        sources=(TORCH_NPU, CANN),
    ),
)
