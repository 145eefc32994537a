//! Reads a card's clocks and throttling through NVML, which comes with NVIDIA's driver.

use std::ffi::{CString, c_uint};
use std::ptr;
use std::sync::LazyLock;

use crosskern_core::DeviceInfo;
use crosskern_records::Conditions;
use nvml_wrapper_sys::bindings::{self as nvml, NvmlLib, nvmlDevice_t};

/// Gives one reading, or none if it fails.
pub type Sensors<'a> = Box<dyn Fn() -> Option<Conditions> + 'a>;

const HEAT: u32 = nvml::nvmlClocksThrottleReasonSwThermalSlowdown
    | nvml::nvmlClocksThrottleReasonHwThermalSlowdown;
/// A card that idles, or whose owner has set its clocks, is not throttled.
const CAUSES: [(u32, &str); 4] = [
    (nvml::nvmlClocksThrottleReasonSwPowerCap, "power cap"),
    (HEAT, "heat"),
    (
        nvml::nvmlClocksThrottleReasonHwPowerBrakeSlowdown,
        "power brake",
    ),
    (
        nvml::nvmlClocksThrottleReasonHwSlowdown,
        "hardware slowdown",
    ),
];

/// It stays loaded and initialised.
static LIBRARY: LazyLock<Option<NvmlLib>> = LazyLock::new(|| {
    let name = if cfg!(windows) {
        "nvml.dll"
    } else {
        "libnvidia-ml.so.1"
    };
    // SAFETY: NVML's initialisers ask nothing of the process, and `nvmlInit_v2` takes no argument.
    unsafe {
        let library = NvmlLib::new(name).ok()?;
        (library.nvmlInit_v2.as_ref().ok()?() == 0).then_some(library)
    }
});

/// Those of the card behind `info`, whichever backend reaches it.
pub(super) fn of(info: &DeviceInfo) -> Option<Sensors<'static>> {
    if !info.kind.is_gpu() || !info.vendor.to_lowercase().contains("nvidia") {
        return None;
    }
    let library = LIBRARY.as_ref()?;
    // A virtual machine may show the two libraries different addresses, so the UUID comes first.
    let uuid = info
        .identity
        .rsplit('/')
        .next()
        .filter(|it| it.len() == 32 && it.is_ascii());
    let uuid = uuid.map(|it| {
        format!(
            "GPU-{}-{}-{}-{}-{}",
            &it[..8],
            &it[8..12],
            &it[12..16],
            &it[16..20],
            &it[20..]
        )
    });
    let ways = [
        (&library.nvmlDeviceGetHandleByUUID, uuid),
        (
            &library.nvmlDeviceGetHandleByPciBusId_v2,
            info.pci_address.clone(),
        ),
    ];
    let card = ways.into_iter().find_map(|(find, name)| {
        let (find, name, mut card) = (
            find.as_ref().ok()?,
            CString::new(name?).ok()?,
            ptr::null_mut(),
        );
        // SAFETY: the name ends in a zero, and both pointers outlive the call.
        (unsafe { find(name.as_ptr(), &raw mut card) } == 0).then_some(card)
    })?;
    Some(Box::new(move || read(library, card)))
}

fn read(library: &NvmlLib, card: nvmlDevice_t) -> Option<Conditions> {
    let ask =
        |query: Option<&unsafe extern "C" fn(nvmlDevice_t, c_uint, *mut c_uint) -> c_uint>,
         what| {
            let mut value = 0;
            // SAFETY: a handle lasts as long as the library is initialised, and the call writes one number.
            (unsafe { query?(card, what, &raw mut value) } == 0).then_some(f64::from(value))
        };
    let hertz = |clock| Some([1e6 * ask(library.nvmlDeviceGetClockInfo.as_ref().ok(), clock)?; 2]);
    let (query, mut reasons) = (
        library
            .nvmlDeviceGetCurrentClocksThrottleReasons
            .as_ref()
            .ok()?,
        0,
    );
    // SAFETY: as for the other queries.
    (unsafe { query(card, &raw mut reasons) } == 0).then_some(())?;
    let causes = CAUSES.iter().filter(|it| reasons & u64::from(it.0) != 0);
    let thermometer = library.nvmlDeviceGetTemperature.as_ref().ok();
    Some(Conditions {
        core_hz: hertz(nvml::nvmlClockType_enum_NVML_CLOCK_SM)?,
        memory_hz: hertz(nvml::nvmlClockType_enum_NVML_CLOCK_MEM).unwrap_or_default(),
        temperature_c: ask(
            thermometer,
            nvml::nvmlTemperatureSensors_enum_NVML_TEMPERATURE_GPU,
        )
        .unwrap_or_default(),
        readings: 1,
        throttled_readings: causes.clone().next().is_some().into(),
        throttled_by: causes.map(|it| it.1.into()).collect(),
        resampled: false,
    })
}
