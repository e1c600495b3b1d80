//! The `repeat` section.

use jiff::civil::Weekday;

use super::{
    Repeat, Window,
    error::{Problem, Slip, slip},
    field::Section,
    keys,
    time::{duration, time_of_day, timeout, zone},
    values::{choice, switch, whole},
};

pub(super) fn read(section: &Section) -> Result<Repeat, Problem> {
    Ok(Repeat {
        times: section.value("times", times)?,
        pause: section.value("pause", duration)?,
        stop_on_failure: section.value("stopOnFailure", switch)?,
        wait_timeout: section.value("waitTimeout", timeout)?,
        keep: section.value("keep", |text| whole(text, 1..=u32::MAX as usize))?,
        windows: section.sections("windows")?.iter().map(window).collect::<Result<_, _>>()?,
    })
}

fn times(text: &str) -> Result<Option<u64>, Slip> {
    if text.eq_ignore_ascii_case("forever") {
        return Ok(None);
    }
    whole(text, 1..=u32::MAX.into())
        .map(Some)
        .map_err(|refusal| slip(refusal.cause, "write a number like 10, or `forever`"))
}

fn window(section: &Section) -> Result<Window, Problem> {
    let mut days: Vec<_> = Weekday::Monday.cycle_forward().take(7).collect();
    if let Some(field) = section.get("days") {
        let named = field.one_or_more()?;
        let named = named.iter().map(|day| day.parse(weekday)).collect::<Result<Vec<_>, _>>()?;
        days.retain(|day| named.contains(day));
        if days.is_empty() {
            return Err(
                field.refuse("the window never opens", "name a day, or remove `days` for all")
            );
        }
    }
    Ok(Window {
        days,
        from: section.value("from", opening_time)?,
        to: section.value("to", time_of_day)?,
        zone: section.value("zone", zone)?,
    })
}

fn opening_time(text: &str) -> Result<jiff::civil::Time, Slip> {
    if text.starts_with("24:") {
        return Err(slip("24:00 belongs to the next day", "write \"00:00\", and name that day"));
    }
    time_of_day(text)
}

fn weekday(text: &str) -> Result<Weekday, Slip> {
    choice(text, keys::DAYS, std::array::from_fn(|i| Weekday::Monday.wrapping_add(i as i64)))
        .map_err(|refusal| match text.contains([',', '-', '.', ' ']) {
            true => slip(refusal.cause, "list each day, like [mon, tue, wed]"),
            false => refusal,
        })
}
